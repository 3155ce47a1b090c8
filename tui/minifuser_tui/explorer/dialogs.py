"""The small dialogs: the list of examples, the timings and the help."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar, TypeVar

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, OptionList, Static
from textual.widgets.option_list import Option

from minifuser.checks.timing import ENGINES
from minifuser.display.times import TIME_NOTE, roofline_sentence
from minifuser_tui.commands.bench import profile_table, timing_table
from minifuser_tui.examples import example_module, example_names
from minifuser_tui.explorer.loaded import Loaded, in_thread
from minifuser_tui.output import describe

Answer = TypeVar("Answer")

NO_DEVICE = "There is no OpenCL device to run on. `minifuser doctor` says why."


class Dialog(ModalScreen[Answer | None]):
    """Its answer is None if it is closed without one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "close"),
        Binding("q", "dismiss", show=False),
    ]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = self.TITLE
            yield from self.contents()
            yield Footer(compact=True, show_command_palette=False)

    def contents(self) -> ComposeResult:
        raise NotImplementedError

    def dismiss(self, result: Answer | None = None) -> AwaitComplete:
        """Two quick presses of Enter must not close the screen underneath too."""
        return super().dismiss(result) if self.app.screen is self else AwaitComplete()


class ListDialog(Dialog[Answer]):
    """The arrows move through its list while the focus stays in its text field."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move(1)", "choose", key_display="↑↓", priority=True),
        Binding("up", "move(-1)", show=False),
    ]

    def action_move(self, by: int) -> None:
        listed = self.query_one(OptionList)
        (listed.action_cursor_down if by > 0 else listed.action_cursor_up)()


class ExamplesDialog(ListDialog[str]):
    TITLE = "Examples"

    def contents(self) -> ComposeResult:
        yield Input(placeholder="Type to search, and press Enter to open", compact=True)
        yield OptionList(compact=True)

    def on_mount(self) -> None:
        self._list("")

    def _list(self, query: str) -> None:
        options = []
        for name in example_names():
            description = str(example_module(name).__doc__)
            if all(word in f"{name} {description}".lower() for word in query.lower().split()):
                row = Table.grid(padding=(0, 1))
                row.add_row(Text(name.ljust(21), "bold", no_wrap=True), Text(description))
                options.append(Option(row, id=name))
        options.sort(key=lambda option: query.lower() not in str(option.id))
        listed = self.query_one(OptionList)
        listed.set_options(options or [Option("No example matches.", disabled=True)])
        listed.highlighted = 0 if options else None

    def on_input_changed(self, message: Input.Changed) -> None:
        self._list(message.value)

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, message: OptionList.OptionSelected) -> None:
        self.dismiss(message.option_id)


class TimingDialog(Dialog[None]):
    TITLE = "Time for one call"

    def __init__(self, loaded: Loaded) -> None:
        super().__init__()
        self.loaded = loaded

    def contents(self) -> ComposeResult:
        yield Static("Building and timing…", id="timed", markup=False)

    def measure(self) -> RenderableType:
        return timing_table(self.loaded.time(ENGINES))

    def on_mount(self) -> None:
        self.run_worker(self._time())

    async def _time(self) -> None:
        shown = self.query_one("#timed", Static)
        if not self.loaded.verification.can_launch:
            shown.update(NO_DEVICE)
            return
        try:
            shown.update(await in_thread(self.measure))
        except Exception as error:
            shown.update(describe(error))


class ProfileDialog(TimingDialog):
    TITLE = "Where the time goes"

    def contents(self) -> ComposeResult:
        yield VerticalScroll(*super().contents())

    def measure(self) -> RenderableType:
        profile = self.loaded.profile()
        note = Text(f"\n{roofline_sentence(profile)} {TIME_NOTE}", "dim")
        return Group(profile_table(profile, with_ops=self.app.size.width >= 110), note)


class HelpDialog(Dialog[None]):
    TITLE = "Help"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark", "dismiss", show=False)]
    _PANES = (
        ("↑ ↓", "Choose a line, as a click does. Its counterparts are marked •"),
        ("tab", "Go to the next pane: graph, source, kernels, details"),
        ("enter", "Close or open the box that the line is in"),
        ("shift+← →", "Scroll sideways"),
    )
    _SIGNS = (
        ("○ ●", "A value starts. ● also reads the wire above it"),
        ("├ ╰", "This row reads that wire. At ─│─ it only passes under"),
        ("+ ~ *", "Added or rewritten by this pass, or in this decision"),
        ("+ -", "In a schedule: this step added, or removed, that line"),
        ("!", "An edge into the row above was not fused, and why"),
        ("(step)", "This step changes nothing. ✓ or ✗: it agrees with NumPy or not"),
    )

    def __init__(self, keys: Iterable[Binding]) -> None:
        super().__init__()
        self.keys = list(keys)

    def contents(self) -> ComposeResult:
        keys = [(self.app.get_key_display(each), each.tooltip) for each in self.keys]
        table = Table.grid(padding=(0, 2))
        for key, meaning in (*keys[:4], *self._PANES, *keys[4:], ("", ""), *self._SIGNS):
            table.add_row(Text(key, "bold"), Text(meaning))
        yield VerticalScroll(Static(table))
