"""One compilation with all that is learnt about it later, and the threads that do that work."""

from __future__ import annotations

import asyncio
import gc
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple, TypeVar

from minifuser.checks.profile import Profile, profile_of
from minifuser.checks.schedules import check_schedules, time_schedule
from minifuser.checks.timing import Timing, time_engines
from minifuser.checks.verification import Check
from minifuser.display.accesses import AtWork, Scene, at_work
from minifuser.display.folding import folded_decisions
from minifuser.display.schedules import slides_of
from minifuser.display.sources import program_source
from minifuser.display.stages import stages_of
from minifuser.display.times import Heat, heats
from minifuser.errors import MinifuserError
from minifuser.passes.steps import Step
from minifuser_tui.explorer.listings import kernel_listing, loops_listing, source_listing
from minifuser_tui.explorer.rows import graph_rows
from minifuser_tui.output import locating_schedule_errors
from minifuser_tui.programs import Request

Result = TypeVar("Result")


class Place(NamedTuple):
    """Where in a compilation the explorer is. The fields are named after the command's flags."""

    step: str = "trace"
    decision: int | None = None  # Of the fuser, or which step of a schedule.
    kernel: int = 0  # Whose schedule.

    def words(self) -> list[str]:
        given = ((flag, item) for flag, item in self._asdict().items() if item)
        return [word for flag, item in given for word in (f"--{flag}", str(item))]


async def in_thread(work: Callable[[], Result]) -> Result:
    """The thread is a daemon, so that quitting never waits for a user's endless loop."""
    future: Future[Result] = Future()

    def run() -> None:
        future.set_running_or_notify_cancel()
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # Such as `sys.exit()` in the user's file.
            future.set_exception(RuntimeError(repr(error)).with_traceback(error.__traceback__))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class Loaded:
    """Make it in a thread. The methods are slow too, and keep their answers as attributes."""

    def __init__(self, request: Request) -> None:
        warnings.simplefilter("ignore", RuntimeWarning)  # Made-up inputs may well give a NaN.
        self.request, self.call = request, request.load()
        with locating_schedule_errors(self.call.jitted._options):
            self.verification = self.call.verification()
        self.compilation = self.verification.compilation
        self.stages = stages_of(self.compilation)
        decisions = self.compilation.steps[-1].decisions
        # For each of the fuser's decisions: all that are alike, from the first layer's on.
        self.alike = {
            x: fold for fold in folded_decisions(self.compilation, decisions) for x in fold
        }
        excerpts = program_source(self.verification)
        self.source = source_listing(excerpts)
        self.loops, self.opencl = loops_listing(self.compilation), kernel_listing(self.compilation)
        self.files = {Path(each.file) for each in excerpts}

        for stage in {stage.step: stage for stage in self.stages}.values():
            graph_rows(stage, (), {})  # The slow part is remembered, so stepping is quick later.

        self.checks: dict[str, Check] = {}
        self.samples: dict[Step, dict[str, str]] = {}
        self.seconds: float | None = None
        self.heats: dict[str, Heat] = {}
        self._schedules: dict[int, LoadedSchedule] = {}
        # A function may change its arguments, which each of these puts back before it returns.
        self.lock = threading.Lock()

    def schedule(self, kernel: int) -> LoadedSchedule:
        """Unlike the other methods, this needs no thread."""
        return self._schedules.setdefault(kernel, LoadedSchedule(self, kernel))

    def check(self) -> None:
        with self.lock:
            self.checks = {check.subject: check for check in self.verification.checks}
        # A large graph is many objects, and each full collection that walked them would be a
        # pause between two steps. So collect once now, and set aside all that is left.
        gc.unfreeze()
        gc.collect()
        gc.freeze()

    def sample(self, step: Step) -> None:
        with self.lock:
            if step not in self.samples:
                self.samples[step] = self.verification.samples(step)

    def time(self, engines: tuple[str, ...]) -> list[Timing]:
        with self.lock:
            call = self.call.graph_call
            timings = time_engines(call.jitted, call.args, engines)
        self.seconds = timings[-1].seconds
        return timings

    def profile(self) -> Profile:
        with self.lock:
            profile = profile_of(self.verification)
        self.heats = heats(profile)
        return profile


class LoadedSchedule:
    """The steps of one kernel. Call `lower`, `check`, `time` and `interpret` in a thread."""

    def __init__(self, loaded: Loaded, number: int) -> None:
        self.loaded, self.number = loaded, number
        self.slides = slides_of(loaded.compilation.kernels[number])
        self.is_lowered = self.is_timing = False
        self.checks: tuple[Check, ...] = ()
        self.seconds: tuple[float | None, ...] = ()
        self.work: AtWork | None = None
        self.interpreted: set[Scene] = set()
        self.why_no_work = ""

    def check_of(self, position: int) -> Check | None:
        return self.checks[position] if self.checks else None

    def lower(self) -> None:
        """A slide keeps its lines, so that stepping is quick later."""
        self.is_lowered = all(slide.loops and slide.opencl for slide in self.slides)

    def check(self) -> None:
        with self.loaded.lock:
            if not self.checks:
                self.checks = check_schedules(self.loaded.verification, [self.number])[self.number]

    def _names_until(self, position: int) -> list[str]:
        return [slide.name for slide in self.slides[: position + 1]]

    def scene_at(self, position: int) -> Scene | None:
        """None until it has been interpreted."""
        scene = self.work and self.work.scene_after(self._names_until(position))
        return scene if scene in self.interpreted else None

    def interpret(self, position: int) -> None:
        try:
            self.work = self.work or at_work(self.loaded.compilation, self.number)
            scene = self.work.scene_after(self._names_until(position))
            _ = scene.totals, scene.summaries  # A scene keeps these, so drawing it is quick later.
            self.interpreted.add(scene)
        except MinifuserError as error:
            self.why_no_work = f"It cannot be shown at work: {error}."

    def time(self) -> None:
        with self.loaded.lock:
            self.seconds = time_schedule(self.loaded.verification, self.number)
