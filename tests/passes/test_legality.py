"""Each rule of legality.py: a merge that it refuses, beside a similar one that it allows."""

import numpy as np
import pytest

from minifuser.passes.decisions import REFUSALS, Verdict
from minifuser.passes.legality import has_detour, why_illegal
from minifuser.passes.options import Options, Target
from passes.merges import proposed, reason_of, traced

SQUARE = (4, 4)


def objection(graph, first, second, forbid=(), **limits):
    grouping, candidate = proposed(graph, first, second)
    refusal = why_illegal(grouping, candidate, Target(**limits), Options(forbid=forbid))
    assert refusal is None or REFUSALS[refusal.reason] is Verdict.ILLEGAL
    return refusal


def chain(x, y):
    a = x * y
    b = np.exp(a)
    c = b + x
    return c


def test_a_producer_may_join_its_consumer():
    assert objection(traced(chain, SQUARE, SQUARE), "a", "b") is None


def test_a_forbidden_pair_is_kept_apart_however_the_two_would_meet():
    graph, forbid = traced(chain, SQUARE, SQUARE), [("a", "c")]
    assert objection(graph, "a", "b", forbid) is None
    assert reason_of(objection(graph, "a b", "c", forbid)) == "forbidden"
    assert reason_of(objection(graph, "a", "b c", forbid)) == "forbidden"


def test_a_concatenation_takes_its_pieces_but_only_another_one_can_read_it():
    def function(x):
        piece = -x
        joined = np.concatenate([piece, x])
        outer = np.concatenate([joined, x])
        after = np.exp(outer)
        return after

    graph = traced(function, SQUARE)
    assert objection(graph, "piece", "joined") is None
    assert objection(graph, "joined", "outer") is None
    assert reason_of(objection(graph, "outer", "after")) == "concat_result"


@pytest.mark.parametrize(
    ("shape", "axis", "reason"),
    [(SQUARE, 1, None), (SQUARE, 0, "reduction_axes"), ((4, 5), 1, "reduction_axes")],
)
def test_two_reductions_need_the_same_axes_of_the_same_shape(shape, axis, reason):
    def function(x, y):
        a = x.max(axis=1, keepdims=True)
        b = y.min(axis=axis, keepdims=True)
        return a, b

    assert reason_of(objection(traced(function, SQUARE, shape), "a", "b")) == reason


def test_a_path_through_a_library_call_is_a_cycle_that_names_the_call():
    def function(x, w):
        a = -x
        b = a @ w
        c = a + b
        return c

    refusal = objection(traced(function, SQUARE, SQUARE), "a", "c")
    assert refusal.reason == "cycle" and refusal.sentence.startswith("%b (matmul)")


def test_a_library_call_that_is_only_written_between_them_is_no_cycle():
    def function(x, w):
        a = -x
        b = x @ w
        c = a + b
        return c

    assert objection(traced(function, SQUARE, SQUARE), "a", "c") is None


def test_a_cycle_ends_once_the_op_between_has_joined():
    graph = traced(chain, SQUARE, SQUARE)
    assert reason_of(objection(graph, "a", "c")) == "cycle"
    assert objection(graph, "a b", "c") is None


@pytest.mark.parametrize(
    ("readers", "expected"),
    [
        ({"a": "z"}, False),
        ({"a": "bz"}, False),
        ({"a": "bz", "b": "z"}, True),
        ({"a": "b", "b": "c", "c": "z"}, True),
    ],
)
def test_a_detour_is_a_path_through_a_third_group(readers, expected):
    assert has_detour("a", "z", lambda group: readers.get(group, "")) is expected


@pytest.mark.parametrize(
    ("shape", "reason"), [(SQUARE, None), ((4, 1), None), ((4, 9), "reduction_shape")]
)
def test_a_reducing_kernel_stores_only_its_elements_or_its_rows(shape, reason):
    def function(x, y):
        largest = x.max(axis=1, keepdims=True)
        result = y - largest
        return result

    assert reason_of(objection(traced(function, SQUARE, shape), "largest", "result")) == reason


def test_the_arrays_must_fit_the_devices_arguments():
    graph = traced(chain, SQUARE, SQUARE)
    # There are x, y and c, and two arguments of the kernel's own. a and b stay in registers.
    assert objection(graph, "a b", "c", max_parameter_bytes=5 * 8) is None
    refusal = objection(graph, "a b", "c", max_parameter_bytes=4 * 8)
    assert refusal == ("argument_limit", "One kernel would take 3 arrays, and the device allows 2.")
