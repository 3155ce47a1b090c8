"""Hold minifuser to what real PyTorch computes, from the source and from each printed graph."""

import copy
import importlib.util
import itertools
import sys
import tempfile
import textwrap
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import minifuser as mf
from minifuser.runtime.plan import Plan

torch = pytest.importorskip("torch")

IMPORTS = """\
import math
from typing import Dict, List, Optional, Tuple
import torch
import torch.nn.functional as F
from torch import Tensor, nn
"""
ROUTES = ("source", "scripted", "inlined", "traced")
# Both sides round each operator, but their `exp` and the order of their sums differ.
ULPS = {"float16": 2, "float32": 32, "float64": 32}
_numbers = itertools.count()


@contextmanager
def quietly():
    """PyTorch warns that TorchScript is deprecated, and whenever tracing fixes a value."""
    with warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def imported(source):
    """`torch.jit.script` reads a function from its file."""
    with tempfile.TemporaryDirectory() as folder, quietly():
        path = Path(folder, f"program_{next(_numbers)}.py")
        path.write_text(IMPORTS + textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        sys.modules[path.stem] = module
        spec.loader.exec_module(module)
        yield module


def interpreting():
    """Programs are traced and fused as ever, but the last graph is interpreted and not built."""
    return mock.patch.object(Plan, "run", _interpret_plan)


def _interpret_plan(plan, inputs):
    results = mf.interpret(plan.graph, *inputs)
    results = [results] if len(plan.graph.outputs) == 1 else results
    return [np.array(each) if isinstance(each, np.ndarray) else each for each in results]


def tensors(item):
    if isinstance(item, list | tuple):
        return type(item)(map(tensors, item))
    return torch.from_numpy(item.copy()) if isinstance(item, np.ndarray) else item


def assert_agree(ours, theirs, label=""):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), label
        assert_agree(list(ours.values()), list(theirs.values()), label)
    elif isinstance(theirs, list | tuple):
        assert isinstance(ours, list | tuple) and len(ours) == len(theirs), label
        for pair in zip(ours, theirs, strict=True):
            assert_agree(*pair, label)
    elif isinstance(theirs, torch.Tensor):
        expected = theirs.detach().numpy()
        assert type(ours) is np.ndarray, label
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape), label
        if expected.dtype.kind == "f":
            tolerance = ULPS[expected.dtype.name] * np.finfo(expected.dtype).eps
            np.testing.assert_allclose(ours, expected, tolerance, tolerance, err_msg=label)
        else:
            np.testing.assert_array_equal(ours, expected, err_msg=label)
    else:
        assert (type(ours), ours) == (type(theirs), pytest.approx(theirs)), label


def readings(source, arguments, routes):
    """For each route, our program for the function `f`, and PyTorch's."""
    with imported(source) as module:
        scripted = torch.jit.script(module.f) if set(routes) - {"eager", "traced"} else None
        for route in routes:
            if route in ("source", "eager"):
                theirs = scripted if route == "source" else module.f
                yield route, mf.script(IMPORTS + textwrap.dedent(source)).f, theirs
            elif route == "traced":
                traced = torch.jit.trace(module.f, tensors(arguments), check_trace=False)
                yield route, mf.from_torchscript(str(traced.graph)), traced
            elif route == "code":
                yield route, mf.script(scripted.code), scripted
            else:
                graph = scripted.inlined_graph if route == "inlined" else scripted.graph
                yield route, mf.from_torchscript(str(graph)), scripted


def check(source, *arguments, routes=ROUTES, labels=None):
    """Compare results and changed arguments, both compiled and as the fallback would run it."""
    for route, ours, theirs in list(readings(source, arguments, routes)):
        given = tensors(arguments)
        with quietly(), torch.jit.optimized_execution(False):
            expected = theirs(*given)
        for way in (mf.jit(ours, strict=True), ours.__wrapped__):
            copies = copy.deepcopy(arguments)
            with interpreting():
                got = way(*copies)
            assert_agree(copies, given, route)
            if labels:
                for label, *pair in zip(labels, got, expected, strict=True):
                    assert_agree(*pair, f"{label}, {route}")
            else:
                assert_agree(got, expected, route)


def check_expressions(expressions, routes=ROUTES, **arrays):
    """Many expressions as one program, which is much quicker than a program for each."""
    source = f"def f({', '.join(arrays)}):\n    return ({', '.join(expressions)},)\n"
    check(source, *arrays.values(), routes=routes, labels=expressions)
