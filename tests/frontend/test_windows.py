"""`sliding_window_view` is a view, so a convolution is a window and a product."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

import minifuser as mf
from compare import assert_same, check, kinds, noise, ramp
from minifuser.ir import TensorType
from minifuser.ops import GraphBuilder

pytestmark = pytest.mark.kernel

IMAGE, FILTERS = ramp(2, 7, 6, 4) % 5, ramp(3, 3, 4, 5) % 7


def patches(x):
    return windows(x, (3, 3), (1, 2)).transpose(0, 1, 2, 4, 5, 3)


def compiled(function, *args):
    """Check the result, and give every step."""
    jitted = mf.jit(function, strict=True)
    got, expected = jitted(*args), function(*args)
    assert_same(got, expected)
    assert TensorType.of(got) == TensorType.of(expected) and got.flags.writeable
    return mf.explain(jitted, *args)


@pytest.mark.parametrize("x", [noise(4, 6), noise(6, 4).T, noise(8, 6)[::-2]])
def test_a_window_is_read_only_and_shows_its_base(x):
    def views(x):
        twice = windows(windows(x, 4, 1), 2, -1)
        return windows(x, (2, 3)), windows(x, (2, 2), (1, -1))[::2], windows(x, 0, 0), twice

    check(lambda x: (views(x), (y := -x), views(y)), x, library_calls=0)


def test_a_kernel_reads_windows_and_sees_a_later_write_to_their_base():
    def function(x):
        seen = windows(x, 3, 1)
        x[:, 0] = 9
        return seen.max(-1), windows(seen, 2, 2) * 2

    check(function, noise(4, 6), library_calls=0)


def test_windows_that_do_not_overlap_still_give_a_result_of_its_own():
    check(lambda x: windows(-x, 2)[::2] * 1, noise(8))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: windows(x, 2).__setitem__(0, 1),
        lambda x: windows(-x, 2)[0].__iadd__(1),
        lambda x: windows(x, 5),
        lambda x: windows(x, (2, 2)),
        lambda x: windows(x, -1),
    ],
)
def test_a_write_or_a_window_that_does_not_fit_raises_as_in_numpy(function):
    for each in (function, mf.jit(function, strict=True)):
        with pytest.raises(ValueError):
            each(noise(4))


@pytest.mark.parametrize(("axes", "sizes"), [([0], [5]), ([1], [2]), ([0], [2, 2]), ([0], [-1])])
def test_the_builder_refuses_a_window_that_does_not_fit(axes, sizes):
    x = GraphBuilder().add_input(type=TensorType.of(noise(4)))
    with pytest.raises(mf.MinifuserError, match="window: "):
        x.window(axes=axes, sizes=sizes)


def test_a_window_is_never_lifted_above_the_op_that_it_looks_at():
    graph = check(lambda x: windows(-x, 3).max(1), noise(9), kernels=2).steps[-1].graph
    assert kinds(graph)[:2] == ["neg", "window"]


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    "product",
    [
        lambda seen, w: np.einsum("nhwcij,ijco->nhwo", seen, w),
        lambda seen, w: np.tensordot(seen, w, ([4, 5, 3], [0, 1, 2])),
    ],
)
def test_a_convolution_is_a_window_and_a_product(product, step):
    def function(x, w):
        return product(windows(x, (3, 3), (1, 2))[:, ::step, ::step], w)

    expected = ["window", *["slice"] * (step > 1), "matmul"]
    assert kinds(compiled(function, IMAGE, FILTERS).steps[0].graph) == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: patches(x).reshape(40, -1) @ w.reshape(36, 5),
        lambda x, w: patches(x).reshape(2, 5, 4, -1) @ w.reshape(36, 5) + 1,
        lambda x, w: w.reshape(36, 5).T @ patches(x).reshape(40, -1).T,
        lambda x, w: np.dot(patches(x[:1]).copy().reshape(1, 20, 36), w.reshape(36, 5)[:, 0]),
        lambda x, w: np.einsum("pk,ko->op", patches(-x).reshape(40, -1), w.reshape(36, 5)[:1]),
        lambda x, w: patches(x)[:, ::2].reshape(-1, 36) @ w.reshape(36, 5),
    ],
)
def test_im2col_never_copies_the_patches(function):
    compilation = compiled(function, IMAGE, FILTERS)
    assert "copy" in kinds(compilation.steps[0].graph)
    assert "copy" not in kinds(compilation.steps[-1].graph)
    assert "patches_in_place" in {decision.reason for decision in compilation.decisions}


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: patches(x)[:, ::3, ::3].reshape(-1, 36) @ w.reshape(36, 5),
        lambda x, w: patches(x).reshape(-1, 5) @ w.reshape(5, 36),
    ],
    ids=["no larger than the image", "no merge of whole axes"],
)
def test_another_copy_of_windows_stays(function):
    assert "copy" in kinds(compiled(function, IMAGE, FILTERS).steps[-1].graph)


def test_a_scripts_convolution_is_a_window_and_a_product():
    function = mf.script("def f(x, w):\n    return torch.conv2d(x, w)")
    graph = mf.explain(function, noise(2, 4, 7, 6), noise(5, 4, 3, 3)).steps[0].graph
    assert kinds(graph) == ["window", "matmul"]


def test_windows_come_back_from_a_file(tmp_path):
    def function(x, w):
        return np.tensordot(patches(x), w, 3), windows(x, 2, 0)

    mf.export(function, IMAGE, FILTERS).save(tmp_path / "f.mfz")
    assert_same(mf.load(tmp_path / "f.mfz")(IMAGE, FILTERS), function(IMAGE, FILTERS))
