"""Scripts, PyTorch's meaning, and its printed IR. None of this needs PyTorch."""

import itertools
import pickle

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting, noise, ramp
from minifuser.ops import lint
from script_programs import GATE_TERMS, PROGRAMS, lstm

pytestmark = pytest.mark.kernel

a, b = noise(2, 3), noise(2, 3, seed=1)


def run(program, *args, kernels=1, **kwargs):
    with counting() as grown:
        result = program(*args, **kwargs)
    assert (grown.launches, grown.fallbacks) == (kernels, 0)
    return result


def value_of(expression, kernels=1, **arrays):
    program = mf.script(f"def f({', '.join(arrays)}): return {expression}")
    return run(program, kernels=kernels, **arrays)


@pytest.mark.parametrize("indent", ["", "      ", "\t"])
def test_a_module_at_any_indentation(indent):
    lines = ["", "def forward(self, a, b):", "    return (a + b).relu().tanh()"]
    module = mf.script("\n".join(indent + line for line in lines))
    assert_same(run(module, a, b=b), np.tanh(np.maximum(a + b, 0)), ulps=4)


def test_free_functions_are_attributes_with_graphs():
    module = mf.script("def fn(a, b, c, d, e): return a, b, c, d, e\ndef twice(x): return x * 2")
    graph = module.fn.graph
    lint(graph)
    assert [value.name for value in graph.inputs] == [*"abcde"] and len(graph.outputs) == 5
    assert module.fn(a, b, a, b, a)[1] is b
    assert_same(run(mf.jit(module.twice.graph), a), a * 2)
    with pytest.raises(mf.MinifuserError, match="name one of its functions: fn, twice"):
        module(a)


@pytest.mark.needs("NumPy's arithmetic")
def test_parameters_on_self_may_change_and_are_pickled():
    module = mf.script("def forward(self, x): return x * self.scale + self.bias", scale=b)
    with pytest.raises(mf.MinifuserError, match="no parameter 'bias'"):
        module(a)
    for bias in (a, b):
        module.bias = bias
        assert_same(run(module, a), a * b + bias)
    assert_same(run(pickle.loads(pickle.dumps(module)), a), a * b + b)


def test_origins_point_into_the_script():
    module = mf.script("def f(x):\n    y = x.exp()\n    return y + x\n")
    nodes = mf.explain(module, a).steps[0].graph.nodes
    found = [(node.kind, node.origin.line, node.origin.text) for node in nodes]
    assert found == [("exp", 2, "y = x.exp()"), ("add", 3, "return y + x")]


def test_dtypes_are_pytorchs():
    i, wide = ramp(4, dtype=np.int64), np.array(2.0)
    assert_same(value_of("i + x", i=i, x=ramp(4)), ramp(4) * 2)
    assert_same(value_of("i / j", i=i, j=i * 2), np.full(4, 0.5, np.float32))
    assert_same(value_of("i * 0.5", i=i), ramp(4) / 2)
    assert_same(value_of("x * wide", x=a, wide=wide), a * 2)
    assert_same(value_of("i * wide", i=i, wide=wide), i * 2.0)


@pytest.mark.needs("NumPy's arithmetic")
def test_operators_are_pytorchs():
    x = ramp(6)
    assert_same(value_of("x.var()", x=x), np.array(3.5, np.float32))
    assert_same(value_of("a.std(1)", a=a), a.std(1, ddof=1), ulps=4)
    assert_same(tuple(mf.script("def f(a): return a.max(1)")(a)), (a.max(1), a.argmax(1)))
    assert [len(each) for each in value_of("(x + 1).chunk(4)", x=x)] == [2, 2, 2]
    assert [len(each) for each in value_of("(x[1:] + 1).split(2)", x=x)] == [2, 2, 1]
    assert_same(value_of("(c + 0).transpose(0, 1)", c=ramp(2, 3, 4)), ramp(2, 3, 4).swapaxes(0, 1))
    assert_same(value_of("a.add(b, alpha=2).sub(a, alpha=3)", a=a, b=b), a + b * 2 - a * 3)


@pytest.mark.parametrize("products", [None, "blas"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_classic_program_is_one_kernel_with_its_products_or_beside_them(name, products):
    source, arguments, count = PROGRAMS[name]
    module = mf.script(source)
    jitted = mf.jit(module, options=mf.Options(products=products))
    assert_same(run(jitted, *arguments), module.__wrapped__(*arguments), ulps=8, scale=1)
    compilation = mf.explain(jitted, *arguments)
    assert len(compilation.kernels) == 1
    assert len(compilation.library_calls) == (count if products else 0)


@pytest.mark.parametrize(("products", "calls"), [(None, 0), ("blas", 2)])
def test_the_lstm_is_one_kernel_in_every_order_of_its_gate_sum(products, calls):
    for terms in itertools.permutations(GATE_TERMS):
        jitted = mf.jit(mf.script(lstm(terms)), options=mf.Options(products=products))
        compilation = mf.explain(jitted, *PROGRAMS["LSTM"][1])
        assert (len(compilation.kernels), len(compilation.library_calls)) == (1, calls), terms


def test_printed_overloads_bools_dtypes_scopes_and_types():
    program = mf.from_torchscript("""
    graph(%x.1 : Float(2, 3, strides=[3, 1], requires_grad=0, device=cpu),
          %y : Float(*, 3)):
      %no : bool = prim::Constant[value=0]()
      %yes : bool = prim::Constant[value=1]()
      %none : NoneType = prim::Constant()
      %one : int = prim::Constant[value=1]()
      %double : int = prim::Constant[value=7]()
      %half : Double(requires_grad=0, device=cpu) = prim::Constant[value={1.5}]()
      %top : Tensor = aten::max(%x.1, %y), scope: __module.a # model.py:3:0
      %axes : int[] = prim::ListConstruct(%one)
      %s : Tensor = aten::sum(%top, %axes, %yes, %none) # model.py:4:0
      %t : Float(2, 1) = aten::mul(%s, %half)
      %u : Tensor = aten::to(%t, %double, %no, %no, %none)
      return (%u)
    """)
    a, b = ramp(2, 3), 7 - ramp(2, 3)
    expected = (np.maximum(a, b).sum(1, keepdims=True) * 1.5).astype(np.float64)
    assert_same(run(program, a, y=b), expected)


def test_printed_loops_branches_sizes_and_groups():
    program = mf.from_torchscript("""
    graph(%x : Tensor):
      %yes : bool = prim::Constant[value=1]()
      %one : int = prim::Constant[value=1]()
      %n : int = aten::size(%x, %one)
      %t : Long(device=cpu) = prim::NumToTensor(%n)
      %count : int = aten::Int(%t)
      %y : Tensor = prim::Loop(%count, %yes, %x)
        block0(%i : int, %old : Tensor):
          %is_one : bool = aten::eq(%i, %one)
          %new : Tensor = prim::If(%is_one)
            block0():
              %negated : Tensor = aten::neg(%old)
              -> (%negated)
            block1():
              %fused : Tensor = prim::FusionGroup_0(%old, %x)
              -> (%fused)
          -> (%yes, %new)
      return (%y)
    with prim::FusionGroup_0 = graph(%0 : Tensor,
          %1 : Tensor):
      %2 : Tensor = aten::mul(%0, %1)
      return (%2)
    """)
    assert_same(run(program, a), -(a * a) * a)


def test_a_tensor_constant_whose_data_was_lost_is_an_error():
    text = "graph():\n  %w : Float(2) = prim::Constant[value=<Tensor>]()\n  return (%w)"
    with pytest.raises(mf.MinifuserError, match=r":2: this tensor constant has lost its data"):
        mf.from_torchscript(text)
