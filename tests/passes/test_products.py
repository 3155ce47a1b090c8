"""What fuses with a product, and who computes it. These only compile, so sizes can be large."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import minifuser as mf
from compare import refusals
from nests import softmax

CPU = mf.Options(schedule="cpu")


def compiled(function, *shapes, options=CPU, dtype="f4"):
    arrays = [np.zeros(shape, dtype) for shape in shapes]
    return mf.explain(mf.jit(function, options=options), *arrays)


def counts(compilation):
    return len(compilation.kernels), len(compilation.library_calls)


def log_sum_exp(x):
    top = x.max(-1, keepdims=True)
    return np.log(np.exp(x - top).sum(-1, keepdims=True)) + top


def gated(x, w):
    gate, value = np.split(x @ w, 2, axis=-1)
    return mf.sigmoid(gate) * value


def causal(q, k, v):
    seen = np.arange(q.shape[-2])[:, None] >= np.arange(k.shape[-2])
    return softmax(np.where(seen, q @ k.mT / 8, -np.inf)) @ v


X, W, QKV = (300, 80), (80, 50), [(4, 300, 50), (4, 1000, 50), (4, 1000, 80)]
ONE_KERNEL = {
    "work after": (lambda x, w, b: np.tanh(x @ w + b), X, W, 50),
    "work before": (lambda x, w: (x * 2 + 1) @ abs(w), X, W),
    "work before a transpose": (lambda x, w: (x * 2).T @ w, (80, 300), W),
    "two products": (lambda x, w, h, u: np.tanh(x @ w + h @ u), X, W, (300, 30), (30, 50)),
    "two vectors": (lambda a, x, b, h: np.tanh(a @ x + b @ h), X, 80, X, 80),
    "slices of one": (gated, X, W),
    "a transposed result": (lambda x, w: (x @ w).T.copy(), X, W),
    "a sum of rows": (lambda x, w: (x @ w).sum(1), X, W),
    "a sum of columns": (lambda x, w: (x @ w).sum(0), X, W),
    "a mean of all": (lambda x, w, y: ((x @ w - y) ** 2).mean(), X, W, (300, 50)),
    "the nearest": (lambda x, w: (x @ w).argmin(1), X, W),
    "softmax": (lambda x, w: softmax(x @ w), X, W),
    "log-sum-exp": (lambda x, w: log_sum_exp(x @ w), (1000, 300), (300, 50_000)),
    "a chain": (lambda x, w, u: np.tanh(x @ w) @ u, (5000, 50), (50, 300), (300, 80)),
    "attention": (lambda q, k, v: softmax(q @ k.mT / 7) @ v, *QKV),
    "causal attention": (causal, *QKV),
    "a triangle": (lambda q, k, v: softmax(q @ k.mT - 1e9 * (1 - np.tri(300, 1000))) @ v, *QKV),
    "float64 by accident": (lambda q, k, v: softmax(q @ k.mT / np.sqrt(50)) @ v, *QKV),
    "wide heads": (causal, *[(2, 300, 300)] * 3),
    "shared keys": (causal, (2, 4, 300, 64), (2, 1, 300, 64), (2, 1, 300, 64)),
    "a cap and a bias": (
        lambda q, k, v, b: softmax(np.tanh(q @ k.mT) * 30 + b) @ v,
        *QKV,
        (300, 1000),
    ),
    "heads put side by side": (lambda *qkv: causal(*qkv).swapaxes(0, 1).reshape(300, -1), *QKV),
    "no softmax at all": (
        lambda q, k, v: (lambda s: s / np.sqrt((s * s).sum(-1, keepdims=True)))(q @ k.mT) @ v,
        *QKV,
    ),
    "a convolution": (
        lambda x, w: np.tensordot(sliding_window_view(x, (3, 3), (1, 2)), w, 3),
        (8, 30, 30, 16),
        (16, 3, 3, 32),
    ),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_it_is_one_kernel(name, schedule):
    compilation = compiled(*ONE_KERNEL[name], options=mf.Options(schedule))
    assert counts(compilation) == (1, 0), compilation


def test_the_scores_are_not_stored_when_the_queries_come_from_a_product():
    compilation = compiled(lambda x, w, k, v: causal(x @ w, k, v), (300, 50), (50, 50), *QKV[1:])
    stored = [value.type.shape for kernel in compilation.kernels for value in kernel.group.outputs]
    assert stored == [(300, 50), (4, 300, 80)]


@pytest.mark.parametrize("length", [64, 256, 5000])
def test_layers_that_share_a_mask_each_compute_it(length):
    def two_layers(x):
        seen = np.arange(length)[:, None] >= np.arange(length)
        for _ in range(2):
            x = softmax(np.where(seen, x @ x.mT, -np.inf)) @ x
        return x

    compilation = compiled(two_layers, (12, length, 32))
    stored = [value.type.shape for kernel in compilation.kernels for value in kernel.group.outputs]
    assert stored == [(12, length, 32)] * 2


def test_a_bias_that_layers_share_is_stored_and_their_scores_are_not():
    def two_layers(x, seen):
        bias = np.where(seen > 0, np.float32(0), -1e9)
        for _ in range(2):
            x = softmax(bias + x @ x.mT) @ x
        return x

    compilation = compiled(two_layers, (12, 256, 32), (256, 256))
    stored = [value.type.shape for kernel in compilation.kernels for value in kernel.group.outputs]
    assert stored == [(256, 256), (12, 256, 32), (12, 256, 32)]


def test_attention_on_16384_tokens_needs_no_working_memory():
    compilation = compiled(causal, *[(16384, 64)] * 3)
    (kernel,) = compilation.kernels
    assert [value.type.shape for value in kernel.group.outputs] == [(16384, 64)]
    assert (kernel.scratch_bytes, compilation.library_calls) == (0, ())
    assert kernel.source == compiled(causal, *[(8192, 64)] * 3).kernels[0].source


REFUSED = {
    "product_loops": (lambda x: (lambda h: h @ h)(x * 2), (80, 80)),
    "recomputation": (lambda x, w: np.tanh(x) @ w, (1000, 300), (300, 1000)),
    "wide_rows": (lambda x, w: (x - x.max(1, keepdims=True)) @ w, (1000, 300), (300, 300)),
    "few_rows": (causal, (12, 1, 64), (12, 5000, 64), (12, 5000, 64)),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_is_about_our_kernels_or_profit_and_is_never_illegal(reason):
    compilation = compiled(*REFUSED[reason])
    assert reason in refusals(compilation)
    verdicts = {each.verdict for each in compilation.decisions if each.reason == reason}
    assert verdicts == {"unsupported" if reason == "product_loops" else "unprofitable"}


def sentence_about_product(compilation):
    (decision,) = (x for x in compilation.decisions if x.nodes == ("matmul",) and x.step == "fuse")
    return decision.sentence


@pytest.mark.parametrize(
    ("shapes", "dtype", "options", "who", "why"),
    [
        ((X, W), "f4", CPU, "BLAS", "no faster"),
        (((3, 4), (4, 5)), "f4", CPU, "BLAS", "less time than a launch"),
        ((X, W), "i4", CPU, "A kernel", "integers"),
        (((50_000, 3, 3),) * 2, "f4", CPU, "A kernel", "50,000 small matrices"),
        ((X, W), "f4", mf.Options("gpu"), "A kernel", "runs on the host"),
        ((X, W), "f4", mf.Options("cpu", products="kernel"), "A kernel", "options"),
        ((X, W), "f4", mf.Options("gpu", products="blas"), "BLAS", "options"),
    ],
)
@pytest.mark.needs("a CPU")
def test_a_bare_product_goes_where_it_is_faster(shapes, dtype, options, who, why):
    compilation = compiled(np.matmul, *shapes, options=options, dtype=dtype)
    assert counts(compilation) == ((0, 1) if who == "BLAS" else (1, 0))
    assert sentence_about_product(compilation).startswith(who)
    assert why in sentence_about_product(compilation)


@pytest.mark.needs("a CPU")
def test_blas_does_not_run_beside_kernels():
    compilation = compiled(lambda x, w: (x @ w, np.exp(x)), X, W)
    assert counts(compilation) == (2, 0)
    assert "threads" in sentence_about_product(compilation)


@pytest.mark.needs("a CPU")
def test_blas_keeps_a_large_symmetric_product():
    assert counts(compiled(lambda x: x.T @ x / 2, (20_000, 300))) == (1, 1)


def test_the_option_keeps_every_product_in_blas_and_whole():
    options = mf.Options(products="blas")
    assert counts(compiled(gated, X, W, options=options)) == (1, 1)
    assert counts(compiled(causal, *QKV, options=options)) == (1, 2)


def test_a_wrong_option_is_an_error():
    with pytest.raises(mf.MinifuserError, match="'blas' or 'kernel', not 'numpy'"):
        mf.Options(products="numpy")
