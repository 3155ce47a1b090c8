"""What the commands print through. Rich leaves out colour in a pipe, and under NO_COLOR."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import typer
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from minifuser import MinifuserError, Options
from minifuser.errors import ScheduleError
from minifuser.files import check_writable
from minifuser.frontend.program import definition_of
from minifuser.frontend.python.ownership import is_users
from minifuser.ir import Origin
from minifuser.schedules.given import SCHEDULE_PART

MISMATCH, BAD_INPUT = 1, 2  # Exit statuses.


def console(stderr: bool = False) -> Console:
    """Markup is off, so brackets in a user's text stay text. Long lines are left whole."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def code(source: str, language: str) -> Text:
    """In the terminal's own colours, which suit a light background as well as a dark one."""
    text = Syntax("", language, theme="ansi_dark").highlight(source)
    text.rstrip()
    return text


def coloured_ir(source: str) -> Text:
    """Colour IR text, or a report that quotes it."""
    text = Text(source)
    text.highlight_regex(r"(?<= = )[\w:.]+|\b(?:graph|with|return)\b(?= ?[(A-Z])", "bold")
    text.highlight_regex(r"%\w+(?:\.\w+)*", "cyan")
    text.highlight_regex(r"\b(?:[fiuc]\d+|bool)\[[^\]]*\]+", "green")
    text.highlight_regex(r"\bFusionGroup_\d+", "bold magenta")
    text.highlight_regex(r"  # .*", "dim")
    return text


def table_of(headings: Sequence[str], rows: Iterable[Sequence[str | Text]], align: str) -> Table:
    """`align` has `<` or `>` for each column."""
    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading, side in zip(headings, align, strict=True):
        table.add_column(heading, justify="right" if side == ">" else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    return table


def print_table(table: Table) -> None:
    out = console()
    out.width = out.width if out.is_terminal else 1000  # In a pipe, each row is one line.
    for line in out.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        out.print(text)


def describe(error: BaseException) -> str:
    """Our own errors are one message. Any other comes with the user's frames, innermost first."""
    if isinstance(error, MinifuserError):
        return str(error)
    # The cause goes first, since the explorer has room for only a few lines.
    parts = traceback.format_exception_only(error)
    cause = parts.pop() if isinstance(error, SyntaxError) else parts.pop(0)
    stack = traceback.StackSummary.extract(_users_frames(error)).format()
    return f"the program raised {cause}{''.join([*parts, *reversed(stack)])}".rstrip()


def check_output(path: Path, *endings: str) -> None:
    """Refuse a name that a command cannot write to, before its slow work starts."""
    if path.suffix.lower() not in endings:
        *others, last = endings
        choices = f"{', '.join(others)} or {last}" if others else last
        raise MinifuserError(f"cannot write {path}: end its name with {choices}")
    check_writable(path)


@contextmanager
def locating_schedule_errors(options: Options) -> Iterator[None]:
    """Name the user's line that took an illegal step. If it returned a wrong result, its `def`."""
    try:
        yield
    except ScheduleError as error:
        if SCHEDULE_PART not in options.replace:
            raise
        places = [Origin(frame.f_code.co_filename, line) for frame, line in _users_frames(error)]
        place = places[-1] if places else definition_of(options.replace[SCHEDULE_PART])
        raise MinifuserError(f"{place}: {error}") from error


def _users_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """Each with its line, from the outermost."""
    return [pair for pair in traceback.walk_tb(error.__traceback__) if _is_the_programs(pair[0])]


def _is_the_programs(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    names = {"__name__": module, "__file__": frame.f_code.co_filename}
    if module.startswith("minifuser"):
        return module.startswith("minifuser_tui.examples.")
    return module.startswith("_user_") or (is_users(names, home="") and "importlib" not in module)


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except (typer.Exit, BrokenPipeError):
        raise
    except (Exception, SystemExit) as error:
        console(stderr=True).print(Text.assemble(("Error: ", "bold red"), describe(error)))
        raise typer.Exit(BAD_INPUT) from None
