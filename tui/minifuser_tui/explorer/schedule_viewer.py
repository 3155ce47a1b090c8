"""One kernel's schedule, a step at a time. It takes the place of the viewer, and never waits."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from minifuser.display.schedules import MarkedLine
from minifuser_tui.explorer import schedule_details
from minifuser_tui.explorer.listings import marked_listing, plain_listing
from minifuser_tui.explorer.loaded import LoadedSchedule
from minifuser_tui.explorer.pane import Pane

LOOPS = "loops: + added, - removed"


class MarkedPane(Pane):
    """Its lines are linked to nothing, so the arrows scroll them and there is no cursor."""

    def __init__(self, title: str, id: str, language: str) -> None:
        super().__init__(title, id)
        self.syntax = language
        self.changed: list[int] = []

    def show_marked(self, lines: Sequence[MarkedLine]) -> None:
        self.show(marked_listing(lines, self.syntax))
        self.changed = [at for at, line in enumerate(lines) if line.mark != " "]
        self.call_after_refresh(self._scroll_to_changes)

    def _scroll_to_changes(self) -> None:
        """Down until the last change shows, but never past the first."""
        first, last = (self.changed[0], self.changed[-1]) if self.changed else (0, 0)
        top = min(first, last + 2 - self.size.height)  # With one line to spare below.
        self.scroll_to(y=top, animate=False, immediate=True, force=True)
        self._entitle()

    def _entitle(self) -> None:
        """Say what is hidden."""
        top, height = round(self.scroll_y), self.size.height
        hidden = {"above ↑": top, "below ↓": len(self.listing.keys) - top - height}
        notes = [f"{count} more {side}" for side, count in hidden.items() if count > 0]
        notes = notes if height else ["Tab opens it"]
        self.border_title = " · ".join([self.subject, *notes])

    def on_resize(self) -> None:
        self.call_after_refresh(self._scroll_to_changes)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._entitle()

    def choose(self, at: int | None) -> None:
        self.refresh()

    def action_move(self, by: int) -> None:
        self.scroll_relative(y=by, animate=False, immediate=True)

    def action_page(self, by: int) -> None:
        self.action_move(by * self.size.height)


class ScheduleViewer(Widget):
    class WantsGrids(Message):
        """The step on show has not been interpreted yet."""

    def __init__(self) -> None:
        super().__init__()
        self.schedule: LoadedSchedule | None = None  # None while it is closed.
        self.position = 0
        self.is_folded = True
        self.loops = MarkedPane(LOOPS, "loops", "python")
        self.opencl = MarkedPane("this step's OpenCL", "opencl", "c")
        self.grids = MarkedPane("at work, on a small shape", "grids", "text")

    def compose(self) -> ComposeResult:
        for name in ("title", "slides"):
            yield Static(id=name, markup=False)
        yield VerticalScroll(Static(id="why", markup=False), id="above", can_focus=False)
        yield Container(self.loops, self.opencl, id="listings")
        yield self.grids
        yield Static(id="times", markup=False)

    def go_to(self, position: int) -> None:
        """Show this step of the schedule, or the nearest one that exists."""
        if self.schedule is None:
            return
        self.position = min(max(position, 0), len(self.schedule.slides) - 1)
        slide, is_lowered = self.schedule.slides[self.position], self.schedule.is_lowered
        whole, folded = (slide.loops, slide.folded_loops) if is_lowered else ([], [])
        hint = f" · Enter {'unfolds' if self.is_folded else 'folds'}"
        self.loops.subject = LOOPS + hint * (folded != whole)
        self.loops.show_marked(folded if self.is_folded else whole)
        self.opencl.show_marked(slide.opencl if is_lowered else ())
        self.draw_grids()
        self.describe()

    def toggle_grids(self) -> None:
        self.toggle_class("at-work")
        self.focus_first_pane()
        self.draw_grids()

    def focus_first_pane(self) -> None:
        (self.grids if self.has_class("at-work") else self.loops).focus()

    def draw_grids(self) -> None:
        schedule = self.schedule
        if schedule is None or not self.has_class("at-work"):
            return
        if schedule.work and (scene := schedule.scene_at(self.position)):
            # Its colours come with Graphviz, which the first screen should not wait for.
            from minifuser_tui.explorer.grids import grid_lines

            is_dark = self.app.current_theme.dark
            lines = grid_lines(schedule.work, scene, self.app.size.width - 2, is_dark)
        else:
            lines = [Text(schedule.why_no_work or "Running the loops in Python…")]
            if not schedule.why_no_work:
                self.post_message(self.WantsGrids())
        self.grids.show(plain_listing(lines))
        self.call_after_refresh(self.grids._entitle)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda theme: self.draw_grids())

    def on_pane_opened(self, message: Pane.Opened) -> None:
        if message.pane is self.loops:
            self.is_folded = not self.is_folded
            self.go_to(self.position)

    def describe(self) -> None:
        if self.schedule is None:
            return
        schedule, position, width = self.schedule, self.position, self.app.size.width
        has_room = self.screen.has_class("tall")  # For bars. Without, the times go under the names.
        texts = {
            "title": schedule_details.title(schedule, position),
            "slides": schedule_details.slide_bar(schedule, position, width, not has_room),
            "why": schedule_details.why(schedule, position),
            "times": schedule_details.time_table(schedule, position) if has_room else "",
        }
        for name, text in texts.items():
            self.query_one(f"#{name}", Static).update(text)

    def on_resize(self) -> None:
        self.call_after_refresh(self.describe)  # By then the screen's classes apply.
        self.draw_grids()
