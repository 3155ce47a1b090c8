"""Every command takes scripts, graphs that PyTorch printed, and .mfz files."""

import numpy as np
import pytest
from typer.testing import CliRunner

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser_tui.cli import app

SCRIPT = """\
import torch

class Gate(torch.nn.Module):
    def forward(self, x):
        return (x * self.scale).tanh()
"""
GRAPH = """\
graph(%x : Float(3, 4, strides=[4, 1], requires_grad=0, device=cpu)):
  %y : Tensor = aten::mul(%x, %x)
  %z : Tensor = aten::tanh(%y)
  return (%z)
"""
PROGRAMS = ["--script gate.py f32[3,4] f32[4]", "printed.ir", "saved.mfz"]


@pytest.fixture(autouse=True)
def _files(folder):
    (folder / "gate.py").write_text(SCRIPT)
    (folder / "printed.ir").write_text(GRAPH)
    mf.export(lambda x: np.tanh(x * x), noise(3, 4)).save("saved.mfz")


def command(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.kernel
@pytest.mark.parametrize("program", PROGRAMS)
def test_each_command(program, folder):
    with counting() as grown:
        assert "agrees" in command(f"run {program}")
        assert "NumPy" in command(f"bench {program}")
    assert grown.launches and not grown.fallbacks
    assert "1 kernel" in command(f"explain {program}")
    for name, file in [("draw", "picture.svg"), ("report", "report.html")]:
        command(f"{name} {program} -o {file}")
        assert "tanh" in (folder / file).read_text("utf-8")
    command(f"export {program} -o again.mfz")
    assert "agrees" in command("run again.mfz")


@pytest.mark.kernel
def test_a_scripts_parameters_are_saved_with_it():
    x, scale = noise(3, 4), noise(4)
    np.save("scale.npy", scale)
    assert "1 input and 1 parameter" in command("export --script gate.py f32[3,4] scale.npy")
    assert_same(mf.load("gate.mfz")(x), np.tanh(x * scale), ulps=4)


def test_the_working_memory_is_listed_and_drawn(folder):
    assert "Working memory" in command("explain transformer_block --memory")
    command("draw transformer_block --memory -o memory.dot")
    assert "live" in (folder / "memory.dot").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain --script gate.py f32[3,4]", "and then self.scale"),
        ("explain --script gate.py:backward", "has no function 'backward'"),
        ("explain --script printed.ir", "--script takes file.py"),
        ("run saved.mfz f32[5,4]", "must be f32[3,4], but is f32[5,4]"),
        ("run cut.mfz", "truncated"),
        ("export softmax -o softmax.zip", "end its name with .mfz"),
    ],
)
def test_a_mistake_gets_a_message(line, message, folder):
    (folder / "cut.mfz").write_bytes((folder / "saved.mfz").read_bytes()[:-30])
    assert message in " ".join(command(line, status=2).split())
