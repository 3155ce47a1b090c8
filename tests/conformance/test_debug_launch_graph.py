import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting
from minifuser.ops import GraphBuilder
from minifuser.runtime import debug_launch_graph

pytestmark = pytest.mark.kernel


def stored_with_swap(shape, swap, seed=0):
    """Uniform numbers, of this shape as seen, whose memory has two axes swapped."""
    stored = np.empty(shape).swapaxes(*swap).shape
    return np.random.default_rng(seed).random(stored, np.float32).swapaxes(*swap)


def launch(graph, inputs, outputs=None):
    with counting() as grown:
        results = debug_launch_graph(graph, inputs, outputs)
    assert (grown.launches, grown.fallbacks) == (1, 0)
    return results


def product():
    builder = GraphBuilder()
    builder.add_output(builder.add_input("a") * builder.add_input("b"))
    return builder.build()


def lstm_cell():
    builder = GraphBuilder()
    i0, i1, i2, i3, i4 = (builder.add_input(f"i{number}") for number in range(5))
    cy = i3.sigmoid() * i0 + i4.sigmoid() * i2.tanh()
    builder.add_output(i1.sigmoid() * cy.tanh(), cy)
    return builder.build()


def assert_is_lstm_cell(results, inputs):
    i0, i1, i2, i3, i4 = (x.astype(np.float64) for x in inputs)
    cy = i0 / (1 + np.exp(-i3)) + np.tanh(i2) / (1 + np.exp(-i4))
    for got, expected in zip(results, (np.tanh(cy) / (1 + np.exp(-i1)), cy), strict=True):
        assert got.dtype == np.float32 and abs(got - expected).max() < 1e-6


@pytest.mark.small
def test_a_product_with_a_transposed_operand_is_exact():
    a, b = stored_with_swap((3, 4), (0, 0)), stored_with_swap((3, 4), (0, 1), seed=1)
    assert_same(launch(product(), [a, b]), [a * b])


@pytest.mark.parametrize("swap", [(0, 0), (0, 1), (1, 2), (0, 2)])
def test_the_lstm_cell_in_any_layout(swap):
    inputs = [stored_with_swap((128, 128, 32), swap, seed) for seed in range(5)]
    assert_is_lstm_cell(launch(lstm_cell(), inputs), inputs)


@pytest.mark.parametrize("swaps", [((0, 0), (0, 1)), ((0, 1), (1, 2)), ((1, 2), (0, 2))])
def test_the_lstm_cell_into_transposed_outputs(swaps):
    inputs = [stored_with_swap((128, 128, 32), swaps[0], seed) for seed in range(5)]
    outputs = [stored_with_swap((128, 128, 32), swaps[1]) for _ in range(2)]
    results = launch(lstm_cell(), inputs, outputs)
    assert all(result is output for result, output in zip(results, outputs, strict=True))
    assert_is_lstm_cell(outputs, inputs)


@pytest.mark.small
def test_the_gaps_of_a_sliced_output_are_left_alone():
    a, canvas = stored_with_swap((3, 4), (0, 0)), np.full((4, 9), -1, np.float32)
    expected = canvas.copy()
    expected[:0:-1, 1::2] = a * a
    launch(product(), [a, a], [canvas[:0:-1, 1::2]])
    assert_same(canvas, expected)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([np.empty((4, 3), "f4")], r"output 0 must be f32\[3,4\], not f32\[4,3\]"),
        ([np.empty((3, 4), "f8")], r"not f64\[3,4\]"),
        ([np.broadcast_to(np.float32(0), (3, 4))], "writeable"),
        ([], "has 1 outputs, but got 0"),
    ],
)
def test_a_wrong_output_is_an_error(outputs, message):
    a = stored_with_swap((3, 4), (0, 0))
    with pytest.raises(mf.MinifuserError, match=message):
        debug_launch_graph(product(), [a, a], outputs)


@pytest.mark.small
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_fused_concat_and_its_piece_are_outputs_of_one_kernel(axis):
    builder = GraphBuilder()
    a, b = builder.add_input("a"), builder.add_input("b")
    p = a * b
    builder.add_output(p, builder.append("FusedConcat", a, p, axis=axis))
    a, b = stored_with_swap((3, 4, 5), (0, 0)), stored_with_swap((3, 4, 5), (0, 1), seed=1)
    assert_same(launch(builder.build(), [a, b]), [a * b, np.concatenate([a, a * b], axis)])


@pytest.mark.small
def test_views_and_reductions_fit_too():
    builder = GraphBuilder()
    x = builder.add_input("x")
    builder.add_output((x + 1).transpose(axes=[1, 0]).max(axes=[1]))
    x = stored_with_swap((3, 4), (0, 0))
    assert_same(launch(builder.build(), [x]), [(x + 1).T.max(1, keepdims=True)])


def test_a_graph_that_cannot_be_one_kernel_is_an_error_and_no_fallback():
    builder = GraphBuilder()
    x = builder.add_input("x")
    builder.add_output((x @ x).tanh())
    eye = np.eye(2, dtype=np.float32)
    assert_same(launch(builder.build(), [eye])[0], np.tanh(eye), ulps=4)
    with pytest.raises(mf.MinifuserError, match=r"cannot be one kernel: there is none .*matmul"):
        debug_launch_graph(builder.build(), [eye.astype(np.complex64)])
