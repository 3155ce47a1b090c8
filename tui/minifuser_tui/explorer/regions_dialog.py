"""A split function's source, with who runs each line. The answer is the region to open."""

from __future__ import annotations

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import OptionList, Static

from minifuser import Compilation
from minifuser.display.names import region_title
from minifuser.display.text import format_regions, headline
from minifuser_tui.explorer.dialogs import Dialog


class RegionsDialog(Dialog[int]):
    TITLE = "Regions: choose one, and press Enter to open it"
    AUTO_FOCUS = "OptionList"

    def __init__(self, whole: Compilation, current: int) -> None:
        super().__init__()
        self.whole, self.current = whole, current

    def contents(self) -> ComposeResult:
        text = Text(format_regions(self.whole), no_wrap=True, overflow="ellipsis")
        text.highlight_regex(r"(?m)^  (Python \+ )?region \d.*", "green")
        text.highlight_regex(r"(?m)^\S.*", "bold")
        yield VerticalScroll(Static(text))
        regions = enumerate(self.whole.regions)
        titles = (Text(f"{region_title(at, each)}: {headline(each)}") for at, each in regions)
        yield OptionList(*titles, compact=True)

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = self.current

    def on_option_list_option_selected(self, message: OptionList.OptionSelected) -> None:
        self.dismiss(message.option_index)
