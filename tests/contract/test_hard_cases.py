"""Programs of the kinds that other array compilers have got wrong."""

import numpy as np
import pytest

import hard_cases
import minifuser as mf
import product_cases
from compare import assert_same, counting, fallbacks_allowed, is_exact, sharing

pytestmark = pytest.mark.kernel

CASES = hard_cases.CASES | product_cases.CASES
# How many of each case's calls fall back. Every other call must run a kernel.
FALLBACKS = {
    "cache__branch_on_data": 3,
    "layout__masked_array": 1,
    "layout__record_field_and_byte_order": 2,
}
# Cases with a transcendental function or a float sum. All the others are bit-exact.
ULPS = {
    "nan__lookalike_functions": 4,
    "nan__masked_softmax": 8,
    "rounding__fma_in_softmax": 8,
    "subnormal__not_flushed": 4,
    "reduce__float32_sum_accuracy": 4,
    "reduce__variance_with_large_mean": 4,
    "attention__causal_with_unequal_lengths": 16,
    "attention__rows_that_see_nothing_or_only_the_end": 16,
}

# These are about the last bit, so a device that contracts or flushes cannot pass them.
EXACT = ("rounding__", "subnormal__", "alias__earlier_results_survive")


@pytest.mark.parametrize("name", CASES)
def test_it_does_what_numpy_does(name):
    if name.startswith(EXACT) and not is_exact():
        pytest.skip("it needs NumPy's arithmetic")
    function, calls = CASES[name]
    # A loop of tiny steps is faster in NumPy, and would never reach the limit that it tests.
    jitted = mf.jit(function, strict=name == "limit__deep_expression")
    ours, theirs, results = calls(), calls(), []
    with counting() as total, fallbacks_allowed():
        for args in ours:
            with counting() as grown:
                results.append(jitted(*args))
            is_empty = not all(np.size(arg) for arg in args)
            assert grown.launches or grown.fallbacks or is_empty
    with np.errstate(all="ignore"):
        expected = [function(*args) for args in theirs]

    assert total.fallbacks == FALLBACKS.get(name, 0)
    # Attention averages values of about 1, which may cancel, so its error is measured against 1.
    scale = 1 if name.startswith("attention") else None
    assert_same((results, ours), (expected, theirs), ulps=ULPS.get(name, 0), scale=scale)
    if name != "limit__many_kernel_arguments":  # Too many pairs, and nothing to learn from them.
        assert sharing((results, ours)) == sharing((expected, theirs))
