"""Kernels, regions and results have the user's names, and the IR keeps its own."""

import re

import numpy as np
import pytest

import minifuser as mf
from compare import noise
from minifuser.display.names import functions_of, result_labels, value_labels
from minifuser_tui.programs import Request


def centre(x):
    return x - x.mean(axis=0)


def squash(x):
    return np.tanh(x) * 2


def block(x):
    hidden = squash(x)
    return centre(np.sort(hidden))


def model(x):
    return block(x + 1)


def kernel_names(compilation):
    return [functions_of(kernel.group.subgraph.nodes) for kernel in compilation.kernels]


def test_an_origin_keeps_its_call_stack_and_is_still_equal_to_its_line():
    origin = mf.explain(model, noise(4, 4)).steps[0].graph.nodes[2].origin
    assert [frame.function for frame in origin._stack] == ["model", "block", "squash"]
    assert origin == mf.ir.Origin(origin.file, origin.line) and "np.tanh" in origin.text


def test_a_kernel_is_named_after_the_functions_in_it():
    compilation = mf.explain(model, noise(4, 4))
    assert kernel_names(compilation) == ["model + squash", "centre in block"]
    assert "\nKernel 1, centre in block: 3 ops" in str(compilation)


def test_a_function_that_calls_no_other_has_plain_kernels():
    assert "\nKernel 0: 2 ops" in str(mf.explain(squash, noise(4)))


def test_a_comprehension_or_a_lambda_gives_no_name():
    def apply(x):
        return sum((lambda y: y * 2)(each) for each in (x, x + 1))

    assert kernel_names(mf.explain(lambda x: apply(x), noise(4))) == ["apply"]


def test_a_value_is_labelled_with_the_callers_variable_and_forbid_takes_its_own_name():
    assert value_labels(mf.explain(model, noise(4, 4)))["mul"] == "hidden"
    apart = mf.jit(model, options=mf.Options(forbid=[("tanh", "mul")]))
    assert len(mf.explain(apart, noise(4, 4)).kernels) == 3


def test_results_are_labelled_with_their_functions_or_the_arguments_that_they_update():
    compilation = Request("training_step").load().compilation()
    updated = [
        f"new {kind}_{name}" for kind in ("weights", "speeds") for name in ("w1", "b1", "w2")
    ]
    assert sorted(result_labels(compilation)) == sorted(["loss", *updated])
    assert "%sub.1:f32[2,64] (new weights_w1)" in str(compilation)
    assert kernel_names(compilation)[0] == "loss + gradient of loss"
    assert result_labels(mf.explain(lambda x: (x + 1, x * 2), noise(2))) == ["result 0", "result 1"]


def test_a_region_is_named_after_the_functions_in_it():
    def noisy(x):
        y = squash(x)
        print(end="")
        return centre(y)

    report = str(mf.explain(noisy, noise(512, 512)))
    assert re.findall(r"(?m)^Region \d[^:]*", report) == ["Region 0, squash", "Region 1, centre"]


def test_a_pytorch_model_is_named_after_its_modules_and_its_layers_fold(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "model.py").write_text(
        """\
import torch
from torch import nn

def squash(x):
    return x * torch.sigmoid(x)

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(8, 8)

    def forward(self, x):
        return torch.special.i0(squash(self.up(x)))

net = nn.Sequential(*(Block() for _ in range(3)))
"""
    )
    report = str(Request(f"{tmp_path / 'model.py'}:net", ["f32[4,8]"]).load().compilation())
    assert re.findall(r"(?m)^Kernel [^:]*", report) == ["Kernel 0, up + squash x 3"]
    assert re.search(r"Library calls, which PyTorch runs between kernels\n.* x 3 ", report)
