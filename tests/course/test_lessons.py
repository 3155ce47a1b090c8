"""Every lesson runs, on the plain install and with no float64 in a kernel."""

import ast
import importlib
import re
import tomllib
from pathlib import Path

import jupytext
import pytest
from nbclient import NotebookClient
from typer.testing import CliRunner

from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.plan import lesson_files
from minifuser_tui.cli import app
from processes import run_python

EACH_LESSON = pytest.mark.parametrize("lesson", lesson_files(), ids=lambda path: path.stem)
PLAIN_INSTALL = """
import runpy, sys, warnings
from importlib.machinery import PathFinder
def find_spec(name, path=None, target=None, find=PathFinder.find_spec):
    is_extra = name in ("torch", "jax", "dask", "pytest", "IPython", "jupytext")
    return None if is_extra else find(name, path, target)
PathFinder.find_spec = find_spec
from minifuser.runtime.opencl import kernel_cache
def build(context, source, options, build=kernel_cache.build_program):
    assert "double" not in source
    return build(context, source, options)
kernel_cache.build_program = build
"""


@EACH_LESSON
@pytest.mark.slow
def test_it_runs_in_silence_and_draws(lesson, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = run_python(PLAIN_INSTALL, f"runpy.run_path({str(lesson)!r}, run_name='__main__')")
    assert (done.returncode, done.stderr) == (0, "")
    assert not re.search(r"(right|agrees[\w ]*): False", done.stdout)
    assert list(tmp_path.glob("pictures/*.svg"))


@EACH_LESSON
def test_it_has_a_question_a_command_and_its_exercises(lesson):
    text, number = lesson.read_text("utf-8"), int(lesson.name[:2])
    assert re.search(r"\?\*\*$", text.split("# %%")[1], re.MULTILINE)
    own = [id for id in IDS if exercise_named(id).lesson == number]
    assert re.findall(r"## Exercise `(\w+)`", text) == own and (own or "## To try" in text)
    (words,) = re.findall(r"#     minifuser explore (.*)", text)
    assert CliRunner().invoke(app, ["explain", *words.split()]).exit_code == 0


@EACH_LESSON
def test_it_imports_only_public_names_and_is_in_the_wheel(lesson):
    """A student's copy has to keep working with later releases."""
    for node in ast.walk(ast.parse(lesson.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("minifuser"):
            public = importlib.import_module(node.module).__all__
            assert {each.name for each in node.names} <= set(public)
    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    included = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert included[f"tutorials/{lesson.name}"] == f"minifuser_course/lessons/{lesson.name}"


def test_as_a_notebook_it_shows_its_pictures_and_source_lines(tmp_path):
    notebook = jupytext.read(lesson_files()[3])
    NotebookClient(
        notebook, kernel_name="python3", resources={"metadata": {"path": tmp_path}}
    ).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/svg+xml" in output.get("data", ()) for output in outputs)
    printed = "".join(output.get("text", "") for output in outputs)
    assert "from `h, c = lstm_cell(c, i[step]" in printed and "a branch needs" in printed
