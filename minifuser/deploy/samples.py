"""Get a program and its sample arguments ready to be compiled once, for all later calls."""

from __future__ import annotations

from types import MethodType
from typing import Any

import numpy as np

from minifuser.frontend.operands import map_leaves
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.specializer import Mode


def with_settings(program: Any) -> Jitted:
    """A new `Jitted`, with no plans. A program that is jitted already brings its settings."""
    given = program.__func__ if isinstance(program, MethodType) else program
    if isinstance(given, Jitted):
        jitted = Jitted(program, given._device, given._strict, given._options)
        jitted.__name__ = given.__name__
    else:
        jitted = Jitted(program)
    jitted._mode = Mode.PORTABLE
    return jitted


def distinct_arrays(samples: Any) -> Any:
    """A sample that is passed twice stands for two arrays, which need not be one in other calls."""
    return map_leaves(lambda item: item[...] if isinstance(item, np.ndarray) else item, samples)
