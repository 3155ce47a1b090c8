from dataclasses import replace

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, kinds, noise
from minifuser.ir import Attributes, Graph, Node, TensorType, Value
from minifuser.ops import GraphBuilder, lint

F32 = TensorType.make("f4", (2, 3))


def product_tanh(type=None):
    builder = GraphBuilder()
    a, b = builder.add_input("a", type), builder.add_input("b", type)
    builder.add_output((a * b).named("product").tanh().named("y"))
    return builder.build()


def test_inputs_are_untyped_until_a_call():
    graph = product_tanh()
    assert [value.known_type for value in graph.inputs] == [None, None]
    for dtype, shape in (("f4", (2, 3)), ("f8", (5,))):
        a, b = noise(*shape, dtype=dtype), noise(*shape, dtype=dtype, seed=1)
        assert_same(mf.interpret(graph, a, b), np.tanh(a * b))


@pytest.mark.kernel
@pytest.mark.small
def test_a_built_graph_can_be_jitted():
    a, b = noise(2, 3), noise(2, 3, seed=1)
    with counting() as grown:
        assert_same(mf.jit(product_tanh())(a, b), np.tanh(a * b), ulps=4)
    assert (grown.launches, grown.fallbacks) == (1, 0)


def test_nodes_can_be_appended_by_kind():
    builder = GraphBuilder()
    x = builder.add_input("x")
    flipped = builder.append("transpose", builder.append("add", x, 1), axes=[1, 0])
    builder.add_output(flipped, 2 - x)
    graph, x = builder.build(), noise(2, 3)
    assert kinds(graph) == ["add", "transpose", "sub"]
    assert_same(mf.interpret(graph, x), ((x + 1).T, 2 - x))


def test_debug_names_are_printed_and_kept_unique():
    assert [node.name for node in product_tanh().nodes] == ["product", "y"]
    builder = GraphBuilder()
    x = builder.add_input("x")
    builder.add_output(x.exp().named("x"), x.sin().named("two words"))
    assert [value.name for value in builder.build().outputs] == ["x.1", "two_words"]


def test_a_node_knows_the_line_that_built_it():
    assert "(a * b)" in product_tanh().nodes[0].origin.text


def test_shapes_that_do_not_broadcast_name_the_line_and_the_shapes():
    builder = GraphBuilder()
    a, b = builder.add_input("a", F32), builder.add_input("b", TensorType.make("f4", (4,)))
    with pytest.raises(mf.MinifuserError, match=r"builder.py:\d+: mul: .*\(2, 3\) and \(4,\)"):
        a * b
    with pytest.raises(mf.MinifuserError, match=r"builder.py:\d+: .*\(2, 3\) and \(4,\)"):
        mf.interpret(product_tanh(), noise(2, 3), noise(4))


def broken_graphs():
    good = product_tanh(F32)
    (a, _), (mul, tanh) = good.inputs, good.nodes
    yield "used before it is defined", replace(good, nodes=(tanh, mul))
    yield "returned before it is defined", replace(good, outputs=(Value("ghost", F32),))
    yield "defined twice", replace(good, nodes=(mul, mul, tanh))
    yield "takes 2 operand", replace(good, nodes=(replace(mul, inputs=(a,)), tanh))
    yield "no op 'tahn'; try 'tanh?'", replace(good, nodes=(mul, replace(tanh, kind="tahn")))
    wide = Value("y", TensorType.make("f8", (2, 3)))
    yield "declared f64", Graph(good.inputs, (mul, replace(tanh, outputs=(wide,))), (wide,))

    inner = Attributes({"subgraph": replace(good, nodes=(tanh, mul))})
    group = Node("FusionGroup", good.inputs, good.outputs, inner)
    yield "used before it is defined", replace(good, nodes=(group,))
    group = Node("FusionGroup", (a,), good.outputs, Attributes({"subgraph": good}))
    yield "1 inputs, but its subgraph 2", replace(good, nodes=(group,))


@pytest.mark.parametrize(("message", "graph"), list(broken_graphs()))
def test_lint_names_the_fault(message, graph):
    with pytest.raises(mf.MinifuserError, match=message):
        lint(graph)
    with pytest.raises(mf.MinifuserError, match=message):
        mf.jit(graph)
