"""Each way to write a product becomes `matmul` nodes, and gives what NumPy gives."""

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, check, clone, kinds
from minifuser.ir import TensorType


def whole(*shape, dtype=np.float32):
    """Small whole numbers, so that the order of the additions cannot matter."""
    return np.random.default_rng(shape).integers(1, 4, shape).astype(dtype)


def listed(text):
    return [each.strip() for each in text.replace("\n", ";").split(";") if each.strip()]


def function_of(text):
    return eval(f"lambda m, w, v, c: {text}")


def arguments(dtype=np.float32):
    return [whole(*shape, dtype=dtype) for shape in [(3, 4), (4, 5), (4,), (2, 3, 3, 4)]]


def traced(function, *args):
    return mf.explain(mf.jit(function, strict=True), *args).steps[0].graph


def check_product(function, *args):
    got, expected = mf.jit(function, strict=True)(*clone(args)), function(*clone(args))
    assert_same(got, expected)
    assert TensorType.of(got) == TensorType.of(expected)
    return traced(function, *args)


PLAIN = """
    m @ w; c @ w; v @ w; c @ v; v @ v; c @ c.mT; np.linalg.matmul(m, w)
    m @ [1, 2, 3, 4]; np.matmul(m, w, dtype="f8")
    m.dot(w); np.dot(c, w); np.dot(v, v); np.inner(m, v); np.vdot(v, v); np.tensordot(c, w, 1)
    np.matvec(c, v); np.vecmat(v, w); np.vecdot(m, v); np.einsum("xy,yz", m, w)
    np.einsum("...ij, jk -> ...ik", c, w); np.einsum(m, [0, 1], w, [1, 2], [0, 2])
"""
WITH_SUBSCRIPTS = """
    np.dot(c, c.mT); np.dot(m, 2.0); np.dot(v[0], c); np.inner(c, m); np.inner(2, m); np.vdot(m, m)
    np.tensordot(c, m); np.tensordot(m, m); np.tensordot(m, w, 0); np.tensordot(m, c, (0, -2))
    np.linalg.tensordot(c, m, axes=([3, 1], [1, 0])); np.vecdot(c, m); np.vecdot(m, m, axis=0)
    np.linalg.vecdot(c, m, axis=-2); np.matvec(c, m); np.vecmat(m, c.mT); np.einsum("ba,ca", m, m)
    np.einsum("ij,jk->ki", m, w); np.einsum("ij,jk->ki", m, w, optimize=True)
    np.einsum("ij,jk->ki", m, w, order="C"); np.einsum("ij,ij->", m, m, dtype="f8")
    np.einsum("ij,jk", m[:, :1], w); np.einsum("ij,jk->k", m, w)
    np.einsum("i...j,j...", c, w[:, :1]); np.einsum("i,j", v, v)
    np.einsum(c, [..., 30, 2], m, [30, 2]); np.einsum(",ij", 2, m)
"""
OF_ONE_OR_MANY = """
    np.einsum("ij->j", m); np.einsum("ij->", m); np.einsum("abij->ja", c); np.einsum("ji", m)
    np.einsum("ij,jk,lk", m, w, w); np.einsum("i,ij,kj,k", v, w, w, v, optimize="optimal")
    np.einsum("abij,jk,ij->kab", c, w, m, optimize=["einsum_path", (0, 1, 2)])
    np.einsum("abij,jk,ij->kab", c, w, m, optimize=True); np.vdot(m, w.T[:3].T)
"""


@pytest.mark.kernel
@pytest.mark.parametrize("text", listed(PLAIN + WITH_SUBSCRIPTS + OF_ONE_OR_MANY))
@pytest.mark.parametrize("order", "CF")
def test_a_product_has_numpys_values_and_layout_and_calls_no_numpy_function(text, order):
    graph = check_product(function_of(text), *(each.copy(order) for each in arguments()))
    assert not any(node.kind.namespace for node in graph.nodes)


@pytest.mark.parametrize("text", listed(PLAIN + WITH_SUBSCRIPTS))
def test_it_is_one_node_with_no_copy_and_has_subscripts_only_if_it_needs_them(text):
    graph = traced(function_of(text), *arguments())
    (product,) = (node for node in graph.nodes if node.kind == "matmul")
    assert ("subscripts" in product.attributes) == (text not in listed(PLAIN))
    assert "copy" not in kinds(graph)


@pytest.mark.kernel
@pytest.mark.parametrize("dtypes", ["? ?", "i1 i1", "u1 i1", "i8 f4", "f2 f4", "? f2", "c8 f8"])
@pytest.mark.parametrize("text", ["m @ w", "np.dot(m, w)", "np.einsum('ij,jk->ki', m, w)"])
def test_both_operands_get_one_dtype_first(text, dtypes):
    first, second = dtypes.split()
    m, w = (whole(3, 4) * 9).astype(first), (whole(4, 5) * 9).astype(second)
    graph = check_product(eval(f"lambda m, w: {text}"), m, w)
    (product,) = (node for node in graph.nodes if node.kind == "matmul")
    assert len({value.type.dtype for value in (*product.inputs, product.output)}) == 1


@pytest.mark.kernel
def test_float16_is_added_up_in_float32_and_rounded_once():
    ones, large = np.ones(3000, np.float16), np.float16([300, 300])
    assert "f32[] = matmul" in str(check_product(lambda x: x @ x, ones))
    check_product(lambda a, b: np.einsum("i,i,j->j", a, a, b), large, np.float16([2**-10] * 3))


def test_ir_text_may_multiply_mixed_dtypes():
    graph = mf.parse(
        "graph(%a : i32[3,4], %b : f32[4,5]):\n  %y : f64[3,5] = matmul(%a, %b)\n  return (%y)"
    )
    a, b = whole(3, 4, dtype=np.int32), whole(4, 5)
    assert_same(mf.interpret(graph, a, b), a @ b)
    assert kinds(traced(graph, a, b)) == ["cast", "cast", "matmul"]


def test_a_graph_that_is_read_back_keeps_the_layout_of_its_products():
    m, w, _, _ = arguments()
    graph = traced(lambda m, w: np.einsum("ij,jk->ki", m, w), m, w)
    assert not graph.outputs[0].type.is_contiguous
    assert traced(mf.parse(str(graph)), m, w).outputs[0].type == graph.outputs[0].type


def test_many_operands_are_multiplied_in_a_cheap_order():
    square, vector = whole(50, 50), whole(50)
    graph = traced(lambda a, v: np.einsum("ij,jk,kl,l->i", a, a, a, v), square, vector)
    assert [node.output.type.shape for node in graph.nodes] == [(50,)] * 3


@pytest.mark.kernel
@pytest.mark.parametrize(
    "text",
    listed("""
        np.einsum("ii,ij", w[:, :4], w); np.vdot(v * 1j, v); np.vecdot(m * 1j, v)
        np.vecmat(v * 1j, w); np.einsum("ij,jk", m.T.copy().T, w, order="A")
        np.einsum("i,i,j", (v * 40).astype("i1"), (v * 40).astype("i1"), v, optimize=True)
    """),
)
def test_what_the_op_cannot_express_is_left_to_numpy(text):
    graph = check_product(function_of(text), *arguments())
    assert "matmul" not in kinds(graph)


@pytest.mark.kernel
def test_a_product_may_be_written_to_out():
    def function(m, w, v, c):
        np.matmul(m, w[:, :4], out=c[0, 0])
        np.einsum("ij,j->i", m, v, out=c[1, 1, :, 0])
        np.dot(v, w[:, :4], out=c[1, 2, 0])
        return c

    check_product(function, *arguments())


@pytest.mark.parametrize(
    "text",
    listed("""
        m @ m; m @ 2; m[:, :1] @ w; np.matmul(m, w, dtype="i4"); np.dot(m, m); np.dot(m[:, :1], w)
        np.inner(m, w); np.vdot(m, w); np.tensordot(m, w); np.tensordot(m, w, (5, 0))
        np.vecdot(m, m, axis=2); np.matvec(v, v); np.einsum("ij,ij", m, w); np.einsum("i,j", m, w)
        np.einsum("ij,jk->x", m, w); np.einsum("ij,jk->ii", m, w); np.einsum("...j,j->", m, v)
        np.einsum("i?,jk", m, w); np.einsum("ij", m, w); np.einsum(m, [0, 99])
        np.einsum(m, [0, "j"]); np.vecdot(m, w)
        np.einsum("ij,jk", m, w, dtype="i4"); np.einsum("ij,jk", m, w, colour=1); np.einsum(m)
    """),
)
def test_what_numpy_rejects_raises_the_same_exception(text):
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        function_of(text)(*arguments())
    with pytest.raises(expected.type):
        mf.jit(function_of(text), strict=True)(*arguments())


def test_an_empty_slice_of_a_product_of_one_column_stays_empty():
    check(lambda v, w: (abs((v @ w + 1)[1:]), v * 2), np.ones(4), np.ones((4, 1)))
