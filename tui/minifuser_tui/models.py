"""A PROGRAM that is PyTorch's: a module, or a function of tensors."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import partial
from timeit import Timer
from typing import Any

import numpy as np

from minifuser import MinifuserError
from minifuser.checks.timing import medians_in_turns
from minifuser.frontend.operands import map_leaves
from minifuser.pytorch.recognising import has_tensors, is_imported, is_module
from minifuser.runtime.jitted import Jitted


def wants_tensors(program: Any, args: tuple[Any, ...]) -> bool:
    """A function does if it names something of PyTorch's, or its file has PyTorch and no NumPy."""
    if not is_imported():
        return False
    if isinstance(program, type) and issubclass(program, sys.modules["torch"].nn.Module):
        name = program.__name__
        raise MinifuserError(
            f"{name} is a class. Add `net = {name}(...)` to the file, and name net"
        )
    if is_module(program) or is_module(getattr(program, "__self__", None)) or has_tensors(args):
        return True
    if not inspect.isfunction(program):
        return False
    names = program.__globals__
    named = {_package_of(names.get(name)) for name in program.__code__.co_names}
    in_file = {_package_of(item) for item in names.values()}
    is_annotated = "Tensor" in str(program.__annotations__)
    return "torch" in named or ("torch" in in_file and ("numpy" not in in_file or is_annotated))


def _package_of(item: Any) -> str:
    if is_module(item):  # An `nn.Module` is PyTorch's, even if its class is the user's.
        return "torch"
    name = item.__name__ if inspect.ismodule(item) else getattr(item, "__module__", "")
    return str(name).partition(".")[0]


def as_tensors(args: tuple[Any, ...]) -> tuple[Any, ...]:
    from_numpy = sys.modules["torch"].from_numpy
    return tuple(map_leaves(lambda x: from_numpy(x) if isinstance(x, np.ndarray) else x, args))


def compiled_model(jitted: Jitted) -> Callable[..., Any]:
    options = {"device": jitted._device, "options": jitted._options}
    compiled = sys.modules["torch"].compile(
        jitted.__wrapped__, backend="minifuser", options=options
    )
    return partial(_call, compiled, is_module(jitted.__wrapped__))


def time_model(jitted: Jitted, args: tuple[Any, ...]) -> dict[str, float]:
    model = jitted.__wrapped__
    eager = partial(_call, model, is_module(model))
    engines: dict[str, Callable[..., Any]] = {
        "eager PyTorch": eager,
        "minifuser": compiled_model(jitted),
    }
    timers = {name: Timer(partial(call, *args)) for name, call in engines.items()}
    return medians_in_turns({name: partial(each.timeit, 1) for name, each in timers.items()})


def _call(function: Callable[..., Any], is_inference: bool, *args: Any) -> Any:
    """As `explain` shows them: a module without gradients, and a function as it is."""
    with sys.modules["torch"].set_grad_enabled(not is_inference):
        return function(*args)
