"""Each pass before the fuser, with its input beside its expected output."""

import textwrap

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, kinds, noise
from minifuser.passes.common_subexpressions import merge_common_subexpressions
from minifuser.passes.dead_code import remove_dead_code
from minifuser.passes.fold_constants import fold_constants
from minifuser.passes.keep_axes import keep_axes
from minifuser.passes.lift_views import lift_views
from minifuser.passes.simplify import simplify


def graph(body):
    return mf.parse(f"graph(%x : f32[4,6]):{body}")


def assert_rewrites(run_pass, before, after, reasons):
    result = run_pass(graph(before))
    assert str(result.graph).splitlines()[1:] == [
        f"  {line}" for line in textwrap.dedent(after).strip().splitlines()
    ]
    assert [decision.reason for decision in result.decisions] == reasons
    x = noise(4, 6)
    assert_same(mf.interpret(result.graph, x), mf.interpret(graph(before), x))


def test_constants_fold():
    before = """
        %four : f32[] = Constant[value=f32{4.0}]()
        %two : f32[] = sqrt(%four)
        %y : f32[4,6] = mul(%x, %two)
        return (%y)"""
    after = """
        %four : f32[] = Constant[value=f32{4.0}]()
        %two : f32[] = Constant[value=f32{2.0}]()
        %y : f32[4,6] = mul(%x, %two)
        return (%y)"""
    assert_rewrites(fold_constants, before, after, ["folded"])


def test_a_broadcast_constant_is_not_folded_into_a_large_one():
    body = """
        %one : f32[] = Constant[value=f32{1.0}]()
        %y : f32[4,6, strides=[0,0]] = broadcast[shape=[4,6]](%one)
        return (%y)"""
    assert_rewrites(fold_constants, body, body, [])


def test_work_that_changes_nothing_is_dropped():
    before = """
        %t : f32[6,4, strides=[1,6]] = transpose[axes=[1,0]](%x)
        %u : f32[4,6] = transpose[axes=[1,0]](%t)
        %one : f32[] = Constant[value=f32{1.0}]()
        %v : f32[4,6] = mul(%u, %one)
        %y : f32[4,6] = tanh(%v)
        return (%y)"""
    after = """
        %t : f32[6,4, strides=[1,6]] = transpose[axes=[1,0]](%x)
        %one : f32[] = Constant[value=f32{1.0}]()
        %y : f32[4,6] = tanh(%x)
        return (%y)"""
    assert_rewrites(simplify, before, after, ["merged_views", "neutral_operand"])


@pytest.mark.parametrize(("op", "number"), [("add", "0.0"), ("sub", "-0.0"), ("mul", "0.0")])
def test_school_algebra_that_fails_in_floating_point_is_not_applied(op, number):
    body = f"""
        %c : f32[] = Constant[value=f32{{{number}}}]()
        %y : f32[4,6] = {op}(%x, %c)
        return (%y)"""
    assert_rewrites(simplify, body, body, [])


def test_a_repeated_computation_is_merged_but_two_results_stay_two_arrays():
    before = """
        %a : f32[4,6] = exp(%x)
        %b : f32[4,6] = exp(%x)
        return (%a, %b)"""
    after = """
        %a : f32[4,6] = exp(%x)
        %copy : f32[4,6] = copy(%a)
        return (%a, %copy)"""
    assert_rewrites(merge_common_subexpressions, before, after, ["repeated"])


def test_dead_code_goes_unless_it_could_raise():
    before = """
        %unused : f32[4,6] = exp(%x)
        %row : f32[1,6] = numpy::getitem[arguments="_0, [3]"](%x)
        return (%x)"""
    after = """
        %row : f32[1,6] = numpy::getitem[arguments="_0, [3]"](%x)
        return (%x)"""
    assert_rewrites(remove_dead_code, before, after, ["unused"])


def test_a_squeeze_moves_below_the_op_that_follows_a_reduction():
    before = """
        %m : f32[4,1] = max[axes=[1]](%x)
        %t : f32[4] = reshape[shape=[4]](%m)
        %y : f32[4] = exp(%t)
        return (%y)"""
    after = """
        %m : f32[4,1] = max[axes=[1]](%x)
        %t : f32[4] = reshape[shape=[4]](%m)
        %exp : f32[4,1] = exp(%m)
        %y : f32[4] = reshape[shape=[4]](%exp)
        return (%y)"""
    assert_rewrites(keep_axes, before, after, ["kept_axes"])


def test_a_slice_moves_above_the_op_that_it_looks_at():
    before = """
        %e : f32[4,6] = exp(%x)
        %half : f32[2,6] = slice[start=[2,0], shape=[2,6], step=[1,1]](%e)
        %y : f32[2,6] = tanh(%half)
        return (%y)"""
    after = """
        %slice : f32[2,6] = slice[start=[2,0], shape=[2,6], step=[1,1]](%x)
        %e : f32[2,6] = exp(%slice)
        %y : f32[2,6] = tanh(%e)
        return (%y)"""
    assert_rewrites(lift_views, before, after, ["lifted"])


def test_keepdims_and_a_new_axis_give_one_graph():
    def last_kinds(function):
        return kinds(mf.explain(function, noise(4, 6)).steps[-1].graph)

    with_keepdims = last_kinds(lambda x: x - x.max(axis=1, keepdims=True))
    assert with_keepdims == last_kinds(lambda x: x - x.max(axis=1)[:, None]) == ["max", "sub"]


def test_a_repeated_stencil_does_not_blow_up():
    def smooth(u):
        for _ in range(40):
            u = (u[:-2] + u[1:-1] + u[2:]) / 3
        return u

    steps = mf.explain(smooth, noise(200)).steps
    assert steps[-1].node_count < 5 * steps[0].node_count


def test_unpacking_gives_no_value_the_wrong_name():
    def program(x):
        first, second = x
        return first - second

    traced = mf.explain(program, noise(2, 3)).steps[0].graph
    assert traced.nodes[-1].inputs[1].name != "first"


def test_every_node_keeps_its_source_line_through_the_passes():
    def program(x):
        y = np.exp(x) * 1
        return y[1:].sum(axis=1) + y.T[0, 1:]

    for step in mf.explain(program, noise(4, 6)).steps:
        lines = {node.origin.text for node in step.graph.flat_nodes()}
        assert lines == {"y = np.exp(x) * 1", "return y[1:].sum(axis=1) + y.T[0, 1:]"}
