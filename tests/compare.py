"""Hold a jitted function to what the plain one does."""

import copy
import itertools
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import minifuser as mf
from minifuser.checks.verification import Verification
from minifuser.runtime.opencl.devices import arithmetic_of, choose_device
from minifuser.tuning import Tuning

# With these constants, a few hundred elements make many blocks and parts.
ALL_ARRAYS_ARE_LARGE = Tuning(
    large_elements=1,
    task_elements=48,
    stream_from_bytes=1000,
    stream_additions_per_byte=1000,
    stream_from_row=20,
    tile_sides=(16,),
    column_block_bytes=256,
    enough_tasks=8,
    shortest_part=17,
    shortest_column_part=5,
    enough_groups=8,
    shortest_worker_part=1,
    panel_bytes=8192,
    fewest_panel_rows=7,
    most_panel_rows=20,
    online_block=12,
    online_row_bytes=256,
    fewest_vector_results=16,
    short_product_row=20,
    shared_depth=8,
    plain_results=24,
)


def is_exact():
    """Whether the device's float32 arithmetic is NumPy's."""
    return not arithmetic_of(choose_device()).faults


def noise(*shape, dtype=np.float32, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape)
    return np.asarray(values * 20 if np.dtype(dtype).kind in "iu" else values).astype(dtype)


def ramp(*shape, dtype=np.float32):
    return np.arange(1, 1 + int(np.prod(shape))).astype(dtype).reshape(shape)


@contextmanager
def counting():
    """How much `mf.stats()` grows inside the block."""
    before, grown = mf.stats(), SimpleNamespace()
    yield grown
    after = mf.stats()
    for name in ("builds", "launches", "fallbacks"):
        setattr(grown, name, getattr(after, name) - getattr(before, name))


def ulp_errors(got, expected):
    """The distance in units of `got`'s last place. `expected` may be more precise."""
    got, expected = np.asarray(got), np.asarray(expected)
    with np.errstate(all="ignore"):
        rounded = expected.astype(got.dtype)
        below_largest = np.nextafter(np.finfo(got.dtype).max, got.dtype.type(0))
        unit = np.spacing(np.minimum(abs(rounded), below_largest))
        errors = abs(got.astype(np.longdouble) - expected) / unit
    agree = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    return np.where(agree & ~np.isfinite(got), 0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def assert_same(got, expected, *, ulps=0, scale=None, zero_signs=True):
    """Types, shapes and values, through any nesting. Floats are exact unless `ulps` is given.

    With `scale`, the unit is that of a number of this size, which suits results that may cancel.
    """
    assert type(got) is type(expected)
    options = {"ulps": ulps, "scale": scale, "zero_signs": zero_signs}
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        assert_same(list(got.values()), list(expected.values()), **options)
    elif isinstance(expected, tuple | list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, **options)
    elif isinstance(expected, np.ndarray | np.generic | float):
        _assert_same_numbers(np.asarray(got), np.asarray(expected), **options)
    else:
        assert got == expected


def _assert_same_numbers(got, expected, ulps, scale, zero_signs):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc" or not ulps:
        np.testing.assert_array_equal(got, expected)
    elif scale is None:
        assert ulp_errors(got, expected).max(initial=0) <= ulps, (got, expected)
    else:
        tolerance = ulps * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale)
    if expected.dtype.kind == "f" and zero_signs:
        zeros = (expected == 0) & (got == 0)
        np.testing.assert_array_equal(np.signbit(got)[zeros], np.signbit(expected)[zeros])


def arrays_in(item):
    if isinstance(item, dict | tuple | list):
        items = item.values() if isinstance(item, dict) else item
        return [array for each in items for array in arrays_in(each)]
    return [item] if isinstance(item, np.ndarray) else []


def sharing(item):
    """For each pair of arrays: whether they are one object, and whether they share memory."""
    arrays = arrays_in(item)
    pairs = itertools.combinations(arrays, 2)
    return [(a is b, np.shares_memory(a, b)) for a, b in pairs], [a.flags.writeable for a in arrays]


def clone(item):
    """A deep copy in which arrays keep their strides."""
    twins = {}
    for array in arrays_in(item):
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        memory = twins.setdefault(("root", id(root)), root.copy(order="K").ravel(order="K"))
        offset = array.ctypes.data - root.ctypes.data if array.size else 0
        twin = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
        twin.flags.writeable = array.flags.writeable
        twins[id(array)] = twin
    return copy.deepcopy(item, twins)


def check(function, *args, kernels=None, library_calls=None, options=None, **tolerance):
    """Compile with no fallback, and compare results, arguments and shared memory with NumPy's.

    At least one kernel must run, unless `kernels` says exactly how many.
    """
    jitted = mf.jit(function, strict=True, options=options)
    ours, theirs = clone(args), clone(args)
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    compilation = mf.explain(jitted, *ours)
    with counting() as grown:
        got = jitted(*ours)
    try:
        assert_same((got, ours), (expected, theirs), **tolerance)
    except AssertionError:
        # `tolerance` is for a device with NumPy's arithmetic. Others get what was measured there.
        if is_exact() or not Verification(jitted, *clone(args)).whole.passed:
            raise
    assert sharing((got, ours)) == sharing((expected, theirs))
    assert grown.launches >= 1 if kernels is None else grown.launches == kernels, compilation
    assert library_calls in (None, len(compilation.library_calls)), compilation
    return compilation


def check_fallback(function, *args, match):
    """It gives NumPy's answer with exactly one warning, and `strict` raises instead."""
    ours, theirs = clone(args), clone(args)
    expected = function(*theirs)
    with counting() as grown, pytest.warns(mf.FallbackWarning, match=match) as caught:
        got = mf.jit(function)(*ours)
    assert_same((got, ours), (expected, theirs))
    assert (len(caught), grown.fallbacks) == (1, 1)
    with pytest.raises(mf.MinifuserError, match=match):
        mf.jit(function, strict=True)(*clone(args))
    return caught[0]


@contextmanager
def fallbacks_allowed():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.FallbackWarning)
        yield


def kinds(graph):
    return [node.kind for node in graph.flat_nodes() if node.kind != "Constant"]


def refusals(compilation):
    return {decision.reason for decision in compilation.decisions if decision.is_refusal}
