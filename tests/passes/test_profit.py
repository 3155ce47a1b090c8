"""Each rule of profit.py: a merge that it refuses, beside a similar one that it allows."""

from dataclasses import replace

import numpy as np
import pytest

from minifuser.passes.costs import (
    ADDITIONS_PER_BYTE,
    ADDITIONS_PER_LAUNCH,
    FREE_ADDITIONS,
    count_calls_before,
)
from minifuser.passes.decisions import REFUSALS, Verdict
from minifuser.passes.options import Target
from minifuser.passes.profit import (
    MAX_STATEMENTS,
    STATEMENTS_PER_STORE,
    is_cheaper_stored,
    why_unprofitable,
)
from passes.merges import proposed, reason_of, traced

SMALL, LARGE, ROW = (10, 10), (1000, 1000), (1000,)


def objection(graph, first, second, **target):
    grouping, candidate = proposed(graph, first, second)
    refusal = why_unprofitable(grouping, candidate, count_calls_before(graph), Target(**target))
    assert refusal is None or REFUSALS[refusal.reason] is Verdict.UNPROFITABLE
    return reason_of(refusal)


def objection_to_the_last_op(graph):
    *others, last = (node.name for node in graph.nodes)
    return objection(graph, " ".join(others), last)


def negated(x, times):
    for _ in range(times):
        x = -x
    return x


@pytest.mark.parametrize(("more", "reason"), [(0, None), (1, "kernel_size")])
def test_a_kernel_has_a_limit_on_its_statements(more, reason):
    times = MAX_STATEMENTS - STATEMENTS_PER_STORE + more
    assert objection_to_the_last_op(traced(lambda x: negated(x, times), SMALL)) == reason


def test_a_reduction_counts_each_statement_twice():
    times = MAX_STATEMENTS // 2
    assert objection_to_the_last_op(traced(lambda x: abs(negated(x, times)), SMALL)) is None
    reducing = traced(lambda x: negated(x, times).max(axis=1, keepdims=True), SMALL)
    assert objection_to_the_last_op(reducing) == "kernel_size"


@pytest.mark.parametrize(("cut", "reason"), [(5, None), (3, "nothing_shared")])
def test_horizontal_fusion_needs_a_common_loop(cut, reason):
    def function(x):
        a = -x[:cut]
        b = abs(x[cut:])
        return a, b

    assert objection(traced(function, SMALL), "a", "b") == reason


def test_a_reduction_shares_the_loop_over_its_input():
    def function(x):
        a = x.max(axis=1, keepdims=True)
        b = -x
        return a, b

    assert objection(traced(function, SMALL), "a", "b") is None


def scaled_by(op):
    def function(x, y):
        factor = op(y)
        result = x * factor
        return result

    return function


@pytest.mark.parametrize(
    ("op", "shapes", "reason"),
    [
        pytest.param(np.exp, (LARGE, ROW), "recomputation", id="expensive and broadcast"),
        pytest.param(np.negative, (LARGE, ROW), None, id="cheap"),
        pytest.param(np.exp, (LARGE, LARGE), None, id="not broadcast"),
        pytest.param(np.exp, (SMALL, (10,)), None, id="less work than a launch"),
        pytest.param(np.exp, (LARGE, (1,)), None, id="computed before the loop"),
    ],
)
def test_only_expensive_work_is_stored_to_save_repeating_it(op, shapes, reason):
    assert objection(traced(scaled_by(op), *shapes), "factor", "result") == reason


def test_the_ops_behind_a_broadcast_value_count_too():
    def function(x, y):
        expensive = np.exp(y)
        cheap = -expensive
        result = x * cheap
        return result

    graph = traced(function, LARGE, ROW)
    assert objection(graph, "cheap", "result") is None
    assert objection(graph, "expensive cheap", "result") == "recomputation"


@pytest.mark.parametrize(("axis", "reason"), [(1, None), (0, "recomputation")])
def test_a_reducing_kernel_computes_a_value_of_its_row_once(axis, reason):
    def function(x, column):
        factor = np.exp(column)
        scaled = x * factor
        largest = scaled.max(axis=axis, keepdims=True)
        return largest

    assert objection(traced(function, LARGE, (1000, 1)), "factor", "scaled largest") == reason


@pytest.mark.parametrize(
    ("turns", "shape", "reason"),
    [(2, LARGE, None), (5, LARGE, "recomputation"), (5, SMALL, None)],
)
def test_a_long_chain_of_reductions_does_not_repeat_expensive_work(turns, shape, reason):
    def function(x):
        for _ in range(turns):
            x = np.exp(x)
            x = x / x.sum(axis=1, keepdims=True)
        return x

    assert objection_to_the_last_op(traced(function, shape)) == reason


def test_storing_wins_once_the_repeated_work_outweighs_a_launch_and_the_traffic():
    size, work = 100, FREE_ADDITIONS + 1
    even = size + ADDITIONS_PER_LAUNCH + 2 * size * 4 * ADDITIONS_PER_BYTE
    assert not is_cheaper_stored(size, even, work, 4)
    assert is_cheaper_stored(size, even + 1, work, 4)
    assert not is_cheaper_stored(size, 10**12, FREE_ADDITIONS, 4)


def needed_early(x):
    """One kernel would run before the first sort, and `b` would wait through it."""
    a = -x
    sorted_a = np.sort(a)
    b = abs(x)
    return sorted_a, np.sort(b)


def running_total(x, w):
    """One kernel would run after the last product, and two others would wait, not just `a`."""
    a = x @ w + w @ x
    b = a + x @ x
    return b


@pytest.mark.parametrize(("shape", "reason"), [(LARGE, "peak_memory"), (SMALL, None)])
def test_a_large_result_must_not_wait_through_a_library_call(shape, reason):
    assert objection(traced(needed_early, shape), "a", "b") == reason


@pytest.mark.parametrize(("shape", "reason"), [((300, 300), "peak_memory"), (SMALL, None)])
def test_nor_must_large_inputs(shape, reason):
    assert objection(traced(running_total, shape, shape), "a", "b") == reason


def around_a_call(x):
    a = -x
    called = np.sort(x)
    b = a + x
    return b, called


def test_a_merge_across_a_library_call_is_fine_if_nothing_more_waits():
    assert objection(traced(around_a_call, LARGE), "a", "b") is None


def test_a_backward_op_does_not_join_a_forward_one_across_a_library_call():
    graph = traced(around_a_call, LARGE)
    nodes = tuple(replace(node, is_backward=node.name == "b") for node in graph.nodes)
    assert objection(replace(graph, nodes=nodes), "a", "b") == "peak_memory"


def test_a_kernel_for_any_size_ignores_the_rules_that_weigh_sizes():
    broadcast = traced(scaled_by(np.exp), LARGE, ROW)
    assert objection(broadcast, "factor", "result", is_general=True) is None
    assert objection(traced(needed_early, LARGE), "a", "b", is_general=True) is None
