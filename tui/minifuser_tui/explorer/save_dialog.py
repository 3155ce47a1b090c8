"""Save what is on show, and see the command that opens it again."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList, Static

from minifuser import MinifuserError
from minifuser.display.stages import KERNELS, Stage
from minifuser.display.text import kernel_sources
from minifuser.files import write_whole
from minifuser_tui.explorer.dialogs import ListDialog
from minifuser_tui.explorer.loaded import Loaded, Place, in_thread
from minifuser_tui.output import describe

CHOICES = {
    ".svg": "The picture of this step (or .png, .pdf, .dot)",
    ".cl": "The chosen kernel or schedule step, or all the kernels",
    ".ir": "This step's IR",
    ".html": "The whole report",
}


class SaveDialog(ListDialog[None]):
    TITLE = "Save"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+y", "copy", "copy the command"),
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, loaded: Loaded, stage: Stage, place: Place, opencl: str | None) -> None:
        """`opencl` is the source of the chosen kernel, or step of a schedule, if there is one."""
        super().__init__()
        self.loaded, self.stage, self.opencl = loaded, stage, opencl
        self.command = shlex.join(["minifuser", "explore", *loaded.request.words(), *place.words()])
        self.warned_about: Path | None = None

    def contents(self) -> ComposeResult:
        yield OptionList(*CHOICES.values(), compact=True)
        yield Input(f"{self.loaded.call.name}.svg", compact=True, select_on_focus=False)
        caveat = " The picture and the IR show the fuser's finished result." * (
            self.stage.decided is not None
        )
        yield Static(f"Enter saves it.{caveat}", classes="note", markup=False)
        yield Static(
            Text.assemble(("To open this view again:\n", "bold"), self.command), id="command"
        )

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self.command)
        self._say("Copied, if your terminal allows that.")

    def on_option_list_option_highlighted(self, message: OptionList.OptionHighlighted) -> None:
        name = self.query_one(Input)
        name.value = os.path.splitext(name.value)[0] + list(CHOICES)[message.option_index]
        name.focus().action_end()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        path = Path(os.path.expanduser(message.value.strip()))
        if os.path.isfile(path) and path != self.warned_about:
            self.warned_about = path
            self._say(f"{path} exists. Press Enter again to replace it.")
        else:
            self._say("Saving…")
            self.run_worker(self._save(path))

    async def _save(self, path: Path) -> None:
        try:
            await in_thread(lambda: self._write(path))
        except Exception as error:
            self._say(describe(error))
        else:
            self._say(f"Wrote {path}")

    def _write(self, path: Path) -> None:
        # Graphviz and Jinja2 take a while to import, and the first screen needs neither.
        from minifuser_viz import draw
        from minifuser_viz.picture import FORMATS
        from minifuser_viz.report import make_report

        compilation, stage, suffix = self.loaded.compilation, self.stage, path.suffix.lower()
        if suffix.removeprefix(".") in FORMATS:
            step = None if stage.name == KERNELS else stage.name
            picture = draw(compilation, step=step, changes=bool(stage.changes))
            picture.save(path)
        elif suffix == ".cl":
            write_whole(path, (self.opencl or kernel_sources(compilation)).encode())
        elif suffix == ".ir":
            write_whole(path, f"{stage.step.graph}\n".encode())
        elif suffix == ".html":
            with self.loaded.lock:
                write_whole(
                    path,
                    make_report(self.loaded.verification, timed=True).html.encode(errors="replace"),
                )
        else:
            raise MinifuserError(f"end the name with one of {', '.join(CHOICES)}")

    def _say(self, message: str) -> None:
        self.query_one(".note", Static).update(message)
