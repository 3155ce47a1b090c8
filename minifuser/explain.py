"""Ask what the compiler does with a call, without running it."""

from __future__ import annotations

from types import MethodType
from typing import Any

from minifuser.compile import Compilation
from minifuser.runtime.jitted import HoldsJitted, Jitted


def explain(program: Any, /, *args: Any, **kwargs: Any) -> Compilation:
    """Compile `program` for these arguments, and return the record of how.

    `program` is a function, a jitted one (which brings its options), a `Graph`, a script, a static
    module or an exported function. No kernel is built, and no argument changes.
    No device is needed.
    """
    jitted, args = as_jitted(program, args)
    return jitted._specialised(args, kwargs)[0].compilation


def as_jitted(program: Any, args: tuple[Any, ...]) -> tuple[Jitted, tuple[Any, ...]]:
    """A jitted method comes bound to its object, which is really its first argument."""
    if isinstance(program, MethodType) and isinstance(program.__func__, Jitted):
        return program.__func__, (program.__self__, *args)
    if isinstance(program, HoldsJitted):
        return program._jitted, args
    return program if isinstance(program, Jitted) else Jitted(program), args
