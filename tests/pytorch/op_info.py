"""Run the table of operators on the samples of PyTorch's own test database, OpInfo."""

import copy
import inspect
import random
import warnings
from typing import NamedTuple

import numpy as np
import pytest

import minifuser as mf
from minifuser.frontend.operands import leaves_of, map_leaves
from minifuser.frontend.python.interpreted import Interpreted
from minifuser.ir import Origin
from minifuser.pytorch.aten.table import ON_TENSORS, apply
from minifuser.pytorch.aten.tensors import DTYPE_CODES
from pytorch.oracle import interpreting, torch

pytest.importorskip("expecttest")  # The database imports it.
with warnings.catch_warnings(action="ignore"):
    from torch.testing._internal import common_methods_invocations

MOST_SAMPLES = 50
AGREES, REFUSED, WRONG = "agrees", "refused", "wrong"
REFUSALS = (TypeError, ValueError, IndexError, mf.MinifuserError)


class Outcome(NamedTuple):
    aspect: str  # "value", "gradient" or "error".
    verdict: str
    operator: str
    detail: str = ""


def operators():
    return [info for info in common_methods_invocations.op_db if name_in_table(info)]


def name_in_table(info):
    """`empty` and its relatives have no values to compare."""
    name = info.name.removeprefix("nn.functional.").replace("linalg.", "linalg_")
    candidates = [f"F.{name}"] * info.name.startswith("nn.functional.") + [name]
    return next((each for each in candidates if each in ON_TENSORS and "empty" not in each), None)


def outcomes(info):
    name = name_in_table(info)
    for dtype in {torch.float32, torch.int64} & set(info.supported_dtypes("cpu")):
        for sample in _some(info.sample_inputs("cpu", dtype)):
            yield Outcome("value", *_judged(name, _compare_values, info, sample))
    if info.supports_autograd and torch.float64 in info.supported_backward_dtypes("cpu"):
        for sample in _some(info.sample_inputs("cpu", torch.float64, requires_grad=True)):
            yield Outcome("gradient", *_judged(name, _compare_gradients, info, sample))
    for case in info.error_inputs("cpu") if info.error_inputs_func else ():
        if _is_harmless(case):
            continue
        verdict, *_ = _judged(name, _only_run, info, case.sample_input)
        accepted = f"accepts what PyTorch rejects: {case.error_regex}"
        yield Outcome("error", *((WRONG, name, accepted) if verdict == AGREES else (AGREES, name)))


def _some(samples):
    """`max_pool2d` has over a thousand, which would outweigh all the other operators."""
    samples = [*samples]
    return random.Random(0).sample(samples, min(len(samples), MOST_SAMPLES))


def _is_harmless(case):
    """The table takes a number wherever it takes a tensor, and an `out` that overlaps an input."""
    sample = case.sample_input
    has_number = any(isinstance(each, int | float) for each in (sample.input, *sample.args[:1]))
    return (has_number and not case.error_regex) or "out" in sample.kwargs


def _judged(name, compare, info, sample):
    try:
        compare(name, info, (sample.input, *sample.args), sample.kwargs)
    except AssertionError as error:
        return WRONG, name, f"{' '.join(str(error).split())[:200]} {sample.summary()}"
    except REFUSALS as error:
        return REFUSED, name, str(error)
    return AGREES, name, ""


def _ours(item):
    if isinstance(item, torch.Tensor):
        return np.array(item.numpy(force=True))
    if isinstance(item, torch.dtype):
        return DTYPE_CODES.get(str(item).removeprefix("torch."), -1)
    return item


def _converted(args, kwargs):
    plain = [tuple(each) if isinstance(each, torch.Size) else each for each in args]
    return map_leaves(_ours, (tuple(plain), kwargs))


def _only_run(name, info, args, kwargs):
    args, kwargs = _converted(args, kwargs)
    apply(name, *args, **kwargs)


def _compare_values(name, info, args, kwargs):
    ours, named = _converted(args, kwargs)
    got, expected = _applied(name, ours, named), info.op(*copy.deepcopy(args), **kwargs)
    if name == "topk":  # PyTorch does not say which of equal elements it names.
        got, expected = got.values, expected.values
    _assert_close(got, expected)


def _applied(name, args, kwargs):
    if name in ("where", "F.embedding", "einsum") and args[1:]:  # OpInfo swaps these.
        args = args[1], args[0], *args[2:]
    return apply(name, *args, **kwargs)


def _compare_gradients(name, info, args, kwargs):
    leaves = [*leaves_of((args, kwargs))]
    wanted = [at for at, each in enumerate(leaves) if getattr(each, "requires_grad", False)]
    ours = _converted(args, kwargs)
    results = [*leaves_of(_plain(info.op(*args, **kwargs)))]
    weights = {
        at: torch.linspace(1, 2, each.numel(), dtype=each.dtype).reshape(each.shape)
        for at, each in enumerate(results)
        if getattr(each, "requires_grad", False) and not each.is_complex()
    }
    if not weights:
        return _compare_values(name, info, args, kwargs)
    total = sum((results[at] * weight).sum() for at, weight in weights.items())
    expected = torch.autograd.grad(total, [leaves[at] for at in wanted], materialize_grads=True)

    arrays = {at: each for at, each in enumerate(leaves_of(ours)) if isinstance(each, np.ndarray)}

    def loss(varied, fixed):
        given = iter((fixed | varied).get(at, each) for at, each in enumerate(leaves_of(ours)))
        args, kwargs = map_leaves(lambda _: next(given), ours)
        results = [*leaves_of(_applied(name, args, kwargs))]
        return sum((results[at] * weight.numpy()).sum() for at, weight in weights.items())

    program = Interpreted(name, inspect.signature(loss), Origin(__file__, 1), {})
    program.run = lambda parameters, *args: loss(*args)  # With no sandbox, as a script runs.
    with interpreting():
        got = mf.grad(program)({at: arrays.pop(at) for at in wanted}, arrays)
    # Some of PyTorch's float64 gradients use a float32 constant, as hardsigmoid's does.
    _assert_close([*got.values()], expected, np.finfo(np.float32).eps)


def _plain(result):
    return [*result] if isinstance(result, tuple) else result


def _assert_close(got, expected, precision=None):
    got, expected = [*leaves_of(got)], [*leaves_of(_plain(expected))]
    assert len(got) == len(expected)
    for ours, theirs in zip(got, expected, strict=True):
        if isinstance(theirs, torch.Tensor):
            theirs = theirs.numpy(force=True)
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if np.asarray(theirs).dtype.kind == "f":
            # Sums cancel, so an error is relative to the largest element.
            tolerance = precision or 256 * np.finfo(np.asarray(theirs).dtype).eps
            scale = np.max(abs(theirs), initial=1, where=np.isfinite(theirs))
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale)
        else:
            np.testing.assert_array_equal(ours, theirs)
