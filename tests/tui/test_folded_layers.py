"""The explorer on a model with many layers, in the smallest terminal."""

import pytest

from explorer_user import SMALL, exploring
from minifuser_tui.explorer.rows import graph_rows
from minifuser_tui.programs import Request

pytestmark = pytest.mark.kernel

MODEL = """\
import numpy as np

def gate(x):
    return np.tanh(x * x + x) * np.exp(-x * x) + x / (x * x + 1)

def model(x):
    for _ in range(12):
        x = np.sort(gate(x))
    return x
"""


def in_model(step):
    return exploring(Request("model.py:model", ["f32[4,5]"]), SMALL, step, {"model.py": MODEL})


@in_model("kernels")
async def test_layers_fold_into_one_row_that_enter_unfolds(user):
    screen = await user.press("a", "z")
    assert "Kernel 0, gate x 12: 10 ops" in screen and "Kernel 1" not in screen
    assert "11 more kernels like those above: x 12 in all" in screen
    await user.click("more kernels")
    assert "Kernel 1, gate: 10 ops" in await user.press("enter", "home")
    assert "11 more kernels" in await user.press("x")


@in_model("kernels")
async def test_why_not_goes_round_the_refusals_of_one_layer(user):
    screens = [await user.press("w") for _ in range(5)]
    assert "Not fused x 12, " in "".join(screens) and len(set(screens)) < 5


@in_model("fuse")
async def test_the_arrows_pass_over_the_decisions_of_later_layers(user):
    assert "Merged x 12, saving" in await user.press("right")
    viewer = user.app.screen.viewer
    stages = viewer.loaded.stages
    for _ in range(len(stages) // 6):
        viewer.go_to_next_change(1)
    assert viewer.stage is stages[-1]


@in_model("kernels")
async def test_a_kernel_that_is_wrong_or_wanted_is_not_folded_away(user):
    stage = user.app.screen.viewer.stage
    rows = graph_rows(stage, (), {5: "✗"}, is_folded=True, wanted="x.9")
    titles = [row.text.partition(",")[0] for row in rows if row.part == "top"]
    assert titles == ["Kernel 0", "Kernel 5"] and "x.9" in [row.key for row in rows]
