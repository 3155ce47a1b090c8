"""Views and copies come out as NumPy's do, whatever the layout of what they are taken from."""

import numpy as np
import pytest

from compare import check, noise

pytestmark = pytest.mark.kernel

LAYOUTS = {
    "rows": noise(2, 4, 6),
    "columns": noise(6, 4, 2).T,
    "gaps": noise(4, 2, 12).transpose(1, 0, 2)[::-1, :, ::2],
    "empty": noise(0, 4, 6),
}
FAMILIES = {
    "indexing": lambda x: [
        *(x[...], x[()], x[None], x[:, -1], x[..., 1::2], x[::-1, ::-2], x[:, 3:1], x[:, 1:99]),
        *(x[:, None, np.int64(2), ..., None], x[..., 4:0:-3]),
    ],
    "reshapes": lambda x: [
        *(x.reshape(-1), x.reshape(-1, 6), x.reshape((len(x), 2, 2, 6)), np.reshape(x, [-1, 24])),
        *(x.reshape(-1, 12, order="F"), x.ravel(), x.ravel("F"), x.flatten(), x.flatten("F")),
    ],
    "unit axes": lambda x: [
        *(x.squeeze(), x[:, :1].squeeze(1), np.expand_dims(x, (0, -1)), np.atleast_1d(x)),
        *(*np.atleast_2d(x, x[:, 0, 0]), np.atleast_3d(x[:, 0]), x.view(), x.real, x.conj()),
    ],
    "permutations": lambda x: [
        *(x.T, x.mT, x.transpose(1, 0, 2), x.transpose((2, 0, 1)), x.swapaxes(0, -1)),
        *(np.moveaxis(x, 0, -1), np.moveaxis(x, [0, 1], [2, 0]), np.rollaxis(x, 2)),
    ],
    "flips and broadcasts": lambda x: [
        *(np.flip(x), np.flip(x, (0, -1)), np.flipud(x), np.fliplr(x)),
        np.broadcast_to(x[:, :1], (3, *x.shape)),
    ],
    "splits": lambda x: [
        *(np.split(x, 3, -1), np.split(x, [1, 9], 1), np.array_split(x, 4, axis=2)),
        *(np.hsplit(x, 2), np.vsplit(x, [1]), np.unstack(x, axis=1)),
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_views_of_arguments_and_of_results_share_what_numpys_share(family, layout):
    def function(x, other):
        return FAMILIES[family](x), FAMILIES[family](-x), -other

    check(function, LAYOUTS[layout], noise(3), library_calls=0)


def test_a_view_joins_the_kernel_that_reads_it():
    def function(x):
        left, right = np.split(x * 2, 2, axis=-1)
        return np.flip(left, 0).swapaxes(0, 1) + np.moveaxis(right, 1, 0)[..., ::-1]

    check(function, LAYOUTS["gaps"], kernels=1)


def test_broadcast_arrays_gives_each_the_common_shape():
    check(lambda a, b: np.subtract(*np.broadcast_arrays(a, b)), noise(3, 1), noise(4), kernels=1)


@pytest.mark.parametrize("layout", ["rows", "columns", "gaps"])
def test_strides_and_flags_are_numpys(layout):
    def function(x):
        arrays = x, -x, x.T, x[:, ::2]
        return -x, [(a.strides, a.flags.c_contiguous, a.flags["F_CONTIGUOUS"]) for a in arrays]

    check(function, LAYOUTS[layout])
