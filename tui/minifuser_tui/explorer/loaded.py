"""One compilation with all that is learnt about it later, and the threads that do that work."""

from __future__ import annotations

import asyncio
import gc
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from minifuser.checks.timing import Timing, time_engines
from minifuser.checks.verification import Check
from minifuser.display.sources import source_excerpts
from minifuser.display.stages import stages_of
from minifuser.passes.steps import Step
from minifuser_tui.explorer.listings import kernel_listing, source_listing
from minifuser_tui.explorer.rows import graph_rows
from minifuser_tui.programs import Request

Result = TypeVar("Result")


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
        self.verification = self.call.verification()
        self.compilation = self.verification.compilation
        self.stages = stages_of(self.compilation)
        self.source, self.kernels = (
            source_listing(self.compilation),
            kernel_listing(self.compilation),
        )
        self.files = {Path(each.file) for each in source_excerpts(self.compilation.steps[0].graph)}

        for stage in {stage.step: stage for stage in self.stages}.values():
            graph_rows(stage, (), {})  # The slow part is remembered, so stepping is quick later.

        self.checks: dict[str, Check] = {}
        self.samples: dict[Step, dict[str, str]] = {}
        self.seconds: float | None = None
        # A function may change its arguments, which each of these puts back before it returns.
        self.lock = threading.Lock()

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
            timings = time_engines(self.call.jitted, self.call.args, engines)
        self.seconds = timings[-1].seconds
        return timings
