"""Layers that repeat are shown once, and only if they really are alike."""

import re
from types import SimpleNamespace

import numpy as np

import minifuser as mf
from compare import noise
from minifuser.display.folding import folded_decisions, folded_kernels
from minifuser.display.products import not_fused
from minifuser.display.times import folded_heats
from minifuser_tui.examples.gpt2 import gpt2, random_weights


def layer(x):
    return np.sort(np.tanh(x))


def looped(x):
    for _ in range(3):
        x = layer(x)
    return x


def test_gpt2_is_explained_with_each_kernel_and_each_refusal_once():
    weights = random_weights(np.random.default_rng(0), 12, 128, 100, 64)
    compilation = mf.explain(gpt2, np.arange(64), 40, weights, 2)
    report, refusals = str(compilation), not_fused(compilation.decisions)
    assert "\nKernel 3, attention + softmax x 12: 11 ops" in report
    assert "again as  kernels 8, 13, 18, ..., 58" in report
    assert "%copy x 12: reshape" in report and "%mixed x 12" in report
    assert len(refusals) > 100 and len(folded_decisions(compilation, refusals)) < 24
    assert "more, in ." not in report
    counts = re.findall(r"(?m)^Kernel [^:]*?(?: x (\d+))?:", report)
    assert sum(int(count or 1) for count in counts) == len(compilation.kernels)


def test_layers_of_other_shapes_or_from_other_calls_stay_apart():
    def shrinking(x):
        for _ in range(3):
            x = layer(x)[1:]
        return x

    def twice(x):
        return layer(layer(x))

    folds = [folded_kernels(mf.explain(each, noise(8))) for each in (shrinking, twice, looped)]
    assert folds == [[[0], [1], [2]], [[0], [1]], [[0, 1, 2]]]


def test_a_folded_kernel_has_the_time_of_all_that_it_stands_for():
    kernels = mf.explain(lambda x: looped(x) + 1, noise(8)).kernels
    costs = [
        SimpleNamespace(node=x.group, kernel=at, seconds=0.001) for at, x in enumerate(kernels)
    ]
    texts = {name: x.text for name, x in folded_heats(SimpleNamespace(costs=costs)).items()}
    assert texts == {"Kernel 0": "3 ms, 75%", "Kernel 3": "1 ms, 25%"}
