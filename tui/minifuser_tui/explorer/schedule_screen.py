"""Going into a kernel's schedule and out again, and the slow work that is done for it there."""

from __future__ import annotations

from textual.app import ComposeResult

from minifuser.display.schedules import SCHEDULE
from minifuser.display.stages import KERNELS
from minifuser_tui.explorer.dialogs import NO_DEVICE
from minifuser_tui.explorer.loaded import Loaded, Place, in_thread
from minifuser_tui.explorer.loading import LoadingScreen
from minifuser_tui.explorer.schedule_viewer import ScheduleViewer
from minifuser_tui.programs import Request


class ScheduleScreen(LoadingScreen):
    def __init__(self, request: Request, place: Place) -> None:
        super().__init__(request, place)
        self.slides = ScheduleViewer()

    def viewers(self) -> ComposeResult:
        yield from super().viewers()
        yield self.slides

    @property
    def place(self) -> Place:
        schedule = self.slides.schedule
        return Place(SCHEDULE, self.slides.position, schedule.number) if schedule else super().place

    def show(self, loaded: Loaded, place: Place) -> None:
        if place.step != SCHEDULE:
            super().show(loaded, place)
            return
        super().show(loaded, Place(KERNELS))
        self.open_schedule(place.kernel, place.decision or 0)

    def open_schedule(self, kernel: int, position: int = 0) -> None:
        """Open the schedule of this kernel, or of the last if there are fewer."""
        loaded, slides = self._loaded, self.slides
        if not loaded.compilation.kernels:
            self.close_schedule()
            self.notify("This program needs no kernel, so it has no schedule.")
            return
        kernel = min(kernel, len(loaded.compilation.kernels) - 1)
        schedule = slides.schedule = loaded.schedule(kernel)
        self.add_class("in-schedule")
        slides.focus_first_pane()
        slides.go_to(position)
        self.refresh_bindings()

        async def work() -> None:
            await in_thread(schedule.lower)
            slides.go_to(slides.position)
            await in_thread(schedule.check)
            slides.describe()

        self._start("schedule", work)

    def on_schedule_viewer_wants_grids(self) -> None:
        schedule, position = self.slides.schedule, self.slides.position

        async def work() -> None:
            if schedule:
                await in_thread(lambda: schedule.interpret(position))
                self.slides.draw_grids()

        self._start("grids", work)

    def close_schedule(self) -> None:
        if self.slides.schedule:
            self.slides.schedule = None
            self.remove_class("in-schedule")
            self.viewer.graph.focus()
            self.refresh_bindings()

    def time_schedule(self) -> None:
        schedule = self.slides.schedule
        if schedule is None or schedule.is_timing:
            return
        if not self._loaded.verification.can_launch:
            self.notify(NO_DEVICE)
            return

        async def work() -> None:
            try:
                await in_thread(schedule.time)
            finally:
                schedule.is_timing = False
                self.slides.describe()

        schedule.is_timing = True
        self.slides.describe()
        self._start(f"time {id(schedule)}", work)  # Its own group, so it cancels no other.
