"""The main screen's slow work: compiling, checking, and doing both again when a file is saved."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer, Static

from minifuser_tui.explorer.details import comparison
from minifuser_tui.explorer.loaded import Loaded, Place, in_thread
from minifuser_tui.explorer.viewer import Viewer
from minifuser_tui.finding import neighbours
from minifuser_tui.output import describe
from minifuser_tui.programs import Request

SECONDS_BETWEEN_LOOKS = 0.3  # At the program's files, to see whether one was saved.


class LoadingScreen(Screen[None]):
    """Shows a request's last good compilation. schedule_screen.py and screen.py add to it."""

    def __init__(self, request: Request, place: Place) -> None:
        super().__init__()
        self.request, self.first_place = request, place
        self.viewer = Viewer()
        # True from when a file is saved until it compiles. An error meanwhile is blamed on the
        # file, and not on the what-if that was asked for.
        self._is_file_broken = False
        self._saved_at: dict[Path, int | None] = {}

    def compose(self) -> ComposeResult:
        yield Static(id="problem", markup=False)
        yield from self.viewers()
        yield Static(id="comparison", markup=False)
        yield Footer(compact=True, show_command_palette=False)

    def viewers(self) -> ComposeResult:
        yield self.viewer

    @property
    def place(self) -> Place:
        return Place(self.viewer.stage.name, self.viewer.stage.decided)

    def show(self, loaded: Loaded, place: Place) -> None:
        self.viewer.show(loaded, place.step, place.decision)

    def on_mount(self) -> None:
        self.query_one("#header", Static).update(f" Compiling {self.request.program}…")
        self.load(self.request)
        self.set_interval(SECONDS_BETWEEN_LOOKS, self._reload_if_saved)

    def _start(self, group: str, work: Callable[[], Awaitable[None]]) -> None:
        """A newer job replaces an older one of its group. An error is shown, and ends nothing."""

        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                self._show_problem(error)

        job: Any = guarded  # Not yet called, since a job that is replaced may never start.
        # Only showing the error can fail now, and only if the app is already closing.
        self.run_worker(job, group=group, exclusive=True, exit_on_error=False)

    def _set(self, name: str, text: Text | None) -> None:
        line = self.query_one(f"#{name}", Static)
        line.display = text is not None
        line.update(text or "")

    def _show_problem(self, error: Exception | None) -> None:
        self._set("problem", None if error is None else Text(describe(error)))
        self.set_class(error is not None, "has-problem")
        if self.viewer.loaded:
            title = "The last good compilation is still shown. Esc hides this"
        else:
            title = "Mend the file and save it, or press o to give inputs"
            self.query_one("#header", Static).update(f" {self.request.program}")
        self.query_one("#problem").border_title = title

    def load(self, request: Request | None, choose: str | None = None) -> None:
        """Compile, and keep the place, or go to the kernels and choose this node."""

        async def work() -> None:
            old, self._saved_at = self.viewer.loaded, self._save_times()
            try:
                loaded = await in_thread(partial(Loaded, self.request))
            except Exception:
                if old and not self._is_file_broken:  # A what-if that fails is forgotten.
                    self.request = old.request
                raise
            finally:
                self._saved_at = self._save_times() | self._saved_at
            self._is_file_broken = False
            self._show_problem(None)
            self.show(loaded, self.place if old else self.first_place)
            if choose:
                self.viewer.go_to(len(loaded.stages) - 1, choose)
            self._saved_at = self._save_times() | self._saved_at
            self.refresh_bindings()
            self._start("check", lambda: self._check_and_compare(loaded, old))

        if request is not None:  # A dialog was cancelled otherwise.
            self.request = request
            self._start("load", work)

    async def _check_and_compare(self, loaded: Loaded, old: Loaded | None) -> None:
        self._set("comparison", comparison(old, loaded) if old else None)
        await in_thread(loaded.check)
        self.viewer.redraw()
        for each in (old, loaded) if old else ():
            if each.seconds is None and each.verification.can_launch:
                await in_thread(partial(each.time, ("fused",)))
                self._set("comparison", comparison(old or loaded, loaded))

    def _save_times(self) -> dict[Path, int | None]:
        files = {
            *self.request.files,
            *neighbours.values(),
            *(self.viewer.loaded.files if self.viewer.loaded else ()),
        }
        return {file: _save_time(file) for file in files}

    def _reload_if_saved(self) -> None:
        if any(_save_time(file) != time for file, time in self._saved_at.items()):
            self._is_file_broken = True
            self.load(self.request)

    def on_viewer_wants_values(self, message: Viewer.WantsValues) -> None:
        async def work() -> None:
            await in_thread(partial(self._loaded.sample, message.stage.step))
            self.viewer.describe()

        self._start("values", work)

    @property
    def _loaded(self) -> Loaded:
        assert self.viewer.loaded is not None
        return self.viewer.loaded


def _save_time(file: Path) -> int | None:
    try:
        return file.stat().st_mtime_ns
    except OSError:  # An editor may remove a file for a moment as it saves.
        return None
