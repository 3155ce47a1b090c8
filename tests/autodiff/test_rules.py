"""Each derivative rule against central differences, to the second order."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows  # noqa: F401 (used in text)

import minifuser as mf
from autodiff.differences import check_gradient, in_numpy
from compare import assert_same, kinds, noise
from minifuser.autodiff.derivatives import DERIVATIVES, FLAT, UNREACHED
from minifuser.ops.table import OPS

SPECIAL = {
    "where": lambda a, b, c: np.where(a > 0.5, b, c),
    "ldexp": lambda a, b: np.ldexp(a, 3) * b,
    "mantissa": lambda a: np.frexp(a * 9)[0],
    "arccosh": lambda a: np.arccosh(a + 1),
    "heaviside": lambda a, b: np.heaviside(np.floor(a * 3) - 1, b),
    "abs": lambda a: abs(a - 0.5),
    "relu": lambda a: mf.relu(a - 0.5),
    "copysign": lambda a, b: np.copysign(a - 0.5, b - 0.5),
}
ELEMENTWISE = [name for name in (*DERIVATIVES, *FLAT) if OPS[name].promote]


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.1, 0.9, shape)


def test_every_op_has_a_rule_or_a_mark_that_it_has_none():
    assert sorted([*DERIVATIVES, *FLAT, *UNREACHED]) == sorted(OPS)


@pytest.mark.parametrize("name", sorted(set(ELEMENTWISE) - {"detach", "with_slope", "exponent"}))
def test_an_elementwise_op_with_broadcasting(name):
    function = SPECIAL.get(name, OPS[name].numpy)
    shapes = [(2, 1, 3), (2, 1), (3,)][: OPS[name].arity]
    arguments = [numbers(*shape) for shape in shapes]
    assert name in {node.kind for node in mf.explain(function, *arguments).steps[0].graph.nodes}
    check_gradient(function, *arguments)


def assigned(x, key, items):
    y = x * 1
    y[key] = items
    return y * y


ROWS, COLUMNS = np.array([2, 0, 2, -1]), np.array([1, 3, 1, 0])
EXPRESSIONS = """
    x.sum(0) ** 2; x.mean() * x; x.prod(1); x.max(1); x.min(); x.var(0); x.std(); np.ptp(x, 1)
    np.linalg.norm(x, axis=1); (x - x[1, 2]).prod(1); np.where(x > 0.5, x - x, x).prod(0)
    x.T * x.T; x[::-1, 1::2] ** 3; x[1] * x[2] * x[1, 0]; x[:, :2] * x[:, 1:3]; x[1:, 1:] ** 2
    x.reshape(2, 6).T.ravel() ** 2; np.broadcast_to(v, (2, 3, 4)) * x; np.diff(x * x); x[:0] * v
    np.concatenate([x, v[None] ** 2, x]); np.stack([v, v * v], 1); np.roll(x, 1, 1) * x
    np.pad(x * x, 1); np.tril(x * x); np.outer(v, v); np.logaddexp(x, v); np.logaddexp(x, x[::-1])
    assigned(x, 1, v); assigned(x, np.s_[::2, ::-3], v[:2]); assigned(x, x > 0.5, v[0])
    assigned(x, ROWS, v); assigned(x, (ROWS, COLUMNS), v); assigned(x, ROWS, 0.0)
    x[ROWS] ** 2; x[ROWS, COLUMNS] * v; x[:, COLUMNS[:, None]] ** 2; x[x > 0.5] ** 2; v[v.argmax()]
    np.take(x, COLUMNS, 1) * x; np.take_along_axis(x * x, x.argsort(1)[:, :2], 1)
    np.repeat(v, 2) ** 2; np.tile(x * v, 2); np.diagonal(x * x); (x - 0.5) ** v[0].round(0)
    x @ v; v @ x.T; v @ v; x @ x.T; x.T @ x; c @ v; c @ x.T; x @ c.mT; v @ c.mT; c @ c[:1].mT
    c[:, None] @ c.mT; x.dot(v); np.dot(c, x.T); np.dot(c, c.mT); np.dot(v, c.mT); np.dot(v[0], x)
    np.einsum("abk,ik->iba", c, x); np.einsum("ij,jk", x[:, :1], x.T); np.einsum("ij,k->i", x, v)
    np.einsum("ij,ij->j", x, x[:1]); np.einsum("ik,jk,k", x, x, v); np.einsum("abk->ka", c * c)
    np.einsum("i,j", v, v); np.tensordot(c, c, ([0, 2], [1, 2])); np.inner(c, x); np.vecdot(c, v)
    np.vdot(x, x); np.broadcast_to(x, (2, 3, 4)) @ c.mT; x[:, :0] @ x.T[:0] + v[0]
    windows(v, 2) ** 2; windows(x, (2, 3)) ** 2; windows(c, (3, 2), (2, 2)); windows(x, 3, 0) ** 2
    windows(windows(v * v, 3), 2, 1); windows(x, 1, 1) ** 2; windows(c, 2, -1)[..., ::2, :] @ v[:2]
    windows(x, (2, 2)).reshape(6, 4) @ v
"""


@pytest.mark.parametrize(
    "text", [each.strip() for each in EXPRESSIONS.strip().replace("\n", ";").split(";")]
)
def test_an_expression(text):
    check_gradient(eval(f"lambda x, v, c: {text}"), numbers(3, 4), numbers(4), numbers(2, 2, 4))


@pytest.mark.parametrize("text", ["x @ w.T", "x @ w", "x.T @ w", "np.einsum('ik,jk', x, w)"])
def test_the_gradient_of_a_product_lies_as_its_operand_does_and_needs_no_copy(text):
    gradient = mf.grad(eval(f"lambda x, w: np.tanh({text}).sum()"), (0, 1))
    graph = mf.explain(gradient, numbers(4, 4), numbers(4, 4)).steps[-1].graph
    assert kinds(graph).count("matmul") == 3 and "copy" not in kinds(graph)


def test_a_dot_that_an_old_file_holds_as_a_library_call_keeps_its_gradient():
    a, b = numbers(3, 4), numbers(2, 4, 5)
    text = str(mf.explain(mf.grad(lambda a, b: np.dot(a, b).sum()), a, b).steps[0].graph)
    old, count = re.subn(r"matmul\[.*?\]", 'numpy::dot[arguments="_0, _1"]', text)
    assert count
    expected = np.broadcast_to(b.sum((0, 2)), a.shape)
    np.testing.assert_allclose(mf.interpret(mf.parse(old), a, b), expected)


def test_a_product_with_zeros_in_it():
    check_gradient(lambda x: x.prod(1), np.array([[0, 2, 3], [0, 0, 5], [0, 0, 0.0]]))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_cast_gives_the_gradient_its_arguments_dtype(dtype):
    x, wide = np.arange(3, dtype=dtype), np.full((3000, 3), 2, np.float16)
    gradient = in_numpy(mf.grad(lambda x: (x.astype("f2") * wide).astype("f8").sum()))(x)
    assert_same(gradient, np.full(3, 6000, dtype))


def test_a_power_at_zero_and_of_a_negative_base():
    x = np.array([0.0, -2.0])
    for exponent, expected in [(0, [0, 0]), (1, [1, 1]), (3, [0, 12])]:
        for p in (exponent, np.array(float(exponent))):
            assert in_numpy(mf.grad(lambda x, p: (x**p).sum()))(x, p).tolist() == expected


def test_an_integer_result_carries_no_gradient():
    x = noise(5)
    assert_same(in_numpy(mf.grad(lambda x: (x * x.astype(int)).sum()))(x), np.trunc(x) + 0)
