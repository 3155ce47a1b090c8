"""Ask what the compiler does with a call, without running it."""

from __future__ import annotations

from typing import Any

from minifuser.compile import Compilation
from minifuser.display.text import format_report
from minifuser.runtime.jitted import as_jitted
from minifuser.runtime.survey import survey

# A `Compilation` prints as its report. It cannot say so itself, because display/ imports it.
Compilation.__repr__ = format_report  # type: ignore[method-assign, assignment]


def explain(program: Any, /, *args: Any, **kwargs: Any) -> Compilation:
    """Compile `program` for these arguments, and return the record of how.

    `program` is a function, a jitted one (which brings its options), a `Graph`, a script, a static
    module or an exported function. No kernel is built, and no argument changes.
    No device is needed.
    """
    jitted, args = as_jitted(program, args)
    return survey(jitted, args, kwargs).compilation
