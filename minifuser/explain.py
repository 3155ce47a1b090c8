"""Ask what the compiler does with a call, without running it."""

from __future__ import annotations

from types import MethodType
from typing import Any

from minifuser.compilation import Compilation
from minifuser.jit import Jitted


def explain(program: Any, /, *args: Any, **kwargs: Any) -> Compilation:
    """Compile `program` for these arguments, and return the record of how.

    `program` is a function, a jitted one (which brings its options) or a `Graph`. No kernel is
    built, no argument changes, and no device is needed.
    """
    jitted, args = as_jitted(program, args)
    return jitted._specialised(args, kwargs)[0].compilation


def as_jitted(program: Any, args: tuple[Any, ...]) -> tuple[Jitted, tuple[Any, ...]]:
    """A jitted method comes bound to its object, which is really its first argument."""
    if isinstance(program, MethodType) and isinstance(program.__func__, Jitted):
        return program.__func__, (program.__self__, *args)
    return program if isinstance(program, Jitted) else Jitted(program), args
