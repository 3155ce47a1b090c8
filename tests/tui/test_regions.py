"""The commands, the report and the explorer show a split function's regions."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from explorer_user import exploring
from minifuser_tui.cli import app
from minifuser_tui.programs import Request

pytestmark = pytest.mark.kernel

PLATE = """\
import numpy as np

def cool(x):
    for step in range(3):
        x = np.tanh(x * x - x / 2 + 1) * x
        print(step)  # <b>[bold]
    return np.exp(-x * x / 2) * np.cos(x)
"""
PROGRAM = "plate.py:cool f64[600,600]"


@pytest.fixture
def command(folder):
    (folder / "plate.py").write_text(PLATE)

    def run(line, status=0):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_explain_marks_each_line(command):
    shown = command(f"explain {PROGRAM}")
    for text in ("2 compiled regions", "region 0    5", "Python      6", "region 1    7"):
        assert text in shown
    assert "print has to run" in shown and "<b>[bold]" in shown
    data = json.loads(command(f"explain {PROGRAM} --json"))
    assert [each["lines"] for each in data["regions"]] == [["plate.py:5"], ["plate.py:7"]]


def test_a_flag_chooses_the_region(command):
    assert "tanh" in command(f"explain {PROGRAM} --kernels")
    assert "tanh" not in command(f"draw {PROGRAM} --region 1 -o -")
    assert "cool has 2 regions" in command(f"explain {PROGRAM} --region 2", status=2)


def test_run_checks_each_region_and_then_runs_the_whole_once(command):
    shown = command(f"run {PROGRAM}")
    assert shown.count("It agrees with NumPy.") == 2 and shown.count("0\n1\n2\n") == 1


def test_the_report_lists_the_source_as_text(command):
    command(f"report {PROGRAM} --region 1")
    html = Path("cool.html").read_text(encoding="utf-8")
    assert "about region 1" in html and "print has to run" in html
    assert "# &lt;b&gt;[bold]" in html and "# <b>" not in html


@exploring(Request("plate.py:cool", ["f64[600,600]"]), files={"plate.py": PLATE})
async def test_the_explorer_goes_from_region_to_region(user):
    assert "cool_region_0" in user.screen and "r regions" in user.screen
    screen = await user.press("r")
    assert "region 1    7" in screen and "print has to run" in screen and "[bold]" in screen
    assert "cool_region_1" in await user.press("down", "enter")
