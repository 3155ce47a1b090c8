"""`minifuser explore`."""

from __future__ import annotations

import sys

from minifuser import MinifuserError
from minifuser.display.stages import KERNELS
from minifuser.passes.steps import PURPOSES
from minifuser_tui.explorer.app import Explorer, terminal_kept_clean
from minifuser_tui.finding import check_exists
from minifuser_tui.programs import Request


def explore_program(request: Request, step: str | None, decision: int | None) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise MinifuserError(
            "the explorer needs a terminal. For plain text, try `minifuser explain "
            f"{request.program or 'lstm_cell'}`"
        )
    if request.program:
        check_exists(request.program)
    if step and step not in (*PURPOSES, KERNELS):
        raise MinifuserError(
            f"there is no step '{step}'; they are {', '.join(PURPOSES)}, {KERNELS}"
        )
    with terminal_kept_clean():
        Explorer(request, step or ("fuse" if decision else "trace"), decision).run()
