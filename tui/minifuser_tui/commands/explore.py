"""`minifuser explore`."""

from __future__ import annotations

import sys

from minifuser import MinifuserError
from minifuser.display.schedules import SCHEDULE
from minifuser.display.stages import KERNELS
from minifuser.passes.steps import PURPOSES
from minifuser_tui.explorer.app import Explorer, terminal_kept_clean
from minifuser_tui.finding import check_exists
from minifuser_tui.output import reporting_errors
from minifuser_tui.programs import Request


@reporting_errors()
def explore_program(
    request: Request, step: str | None, decision: int | None, kernel: int | None
) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise MinifuserError(
            "the explorer needs a terminal. For plain text, try `minifuser explain "
            f"{request.program or 'lstm_cell'}`"
        )
    if request.program:
        check_exists(request.program)
    names = (*PURPOSES, KERNELS, SCHEDULE)
    if step and step not in names:
        raise MinifuserError(f"there is no step '{step}'; they are {', '.join(names)}")
    if kernel is not None and step not in (None, SCHEDULE):
        raise MinifuserError(f"--kernel opens a schedule, so it does not go with --step {step}")
    step = step or (SCHEDULE if kernel is not None else "fuse" if decision else "trace")
    with terminal_kept_clean():
        Explorer(request, step, decision, kernel or 0).run()
