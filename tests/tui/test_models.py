"""The commands, on PyTorch's modules and functions."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from minifuser_tui.cli import app

pytest.importorskip("torch")

MODEL = """\
import numpy as np
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop = nn.Linear(8, 4), nn.Dropout()

    def forward(self, x):
        return self.drop(self.first(x).relu()).softmax(-1)

net = Net()

def broken(x):
    y = torch.tanh(x)
    print("between")
    return net(y) * 2

def plain(x):
    return np.tanh(x).astype(np.float16)
"""


@pytest.fixture(autouse=True)
def _files(folder):
    (folder / "model.py").write_text(MODEL)


def command(line, status=0):
    result = CliRunner().invoke(app, [*line.split(), "f32[3,8]"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.kernel
def test_a_module_is_explained_drawn_reported_checked_and_timed(folder):
    assert "model.py:11" in command("explain model.py:net").stdout
    command("draw model.py:net -o net.svg")
    command("report model.py:net -o net.html")
    assert all("first_weight" in (folder / f"net.{x}").read_text("utf-8") for x in ("svg", "html"))
    assert "It agrees" in command("run model.py:net -o y.npy").stdout
    assert np.allclose(np.load("y.npy").sum(1), 1)
    assert "eager PyTorch" in command("bench model.py:net").stdout


def test_each_graph_of_a_function_is_shown_and_what_it_prints_stays_out_of_the_way():
    assert len(json.loads(command("explain --json model.py:broken").stdout)["regions"]) == 2
    assert "first_bias" in command("explain --region 1 model.py:broken").stdout


def test_a_numpy_function_in_the_same_file_still_gets_arrays():
    assert "tanh, cast" in command("explain model.py:plain").stdout


def test_a_class_is_not_a_model():
    assert "Add `net = Net(...)`" in command("explain model.py:Net", 2).stderr
