"""The docs agree with the compiler. `python docs/regenerate.py` mends what it can."""

import dataclasses
import importlib
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import minifuser as mf
from compare import counting
from minifuser.passes.decisions import REFUSALS
from minifuser_tui.programs import Request
from test_public_names import MODULES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
ON_A_CPU = [pytest.mark.kernel, pytest.mark.needs("a CPU")]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return [
        code for tag, code in re.findall(r"```(\w*)\n(.*?)```", read(name), re.S) if tag == language
    ]


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "docs/regenerate.py")))


@pytest.mark.parametrize(
    "page",
    # Making map.md launches its example.
    [pytest.param(page, marks=ON_A_CPU * (page.name == "map.md")) for page in PAGES],
    ids=lambda page: page.name,
)
def test_generated_parts_are_current(page, script):
    assert script.regenerated(page) == read(page)


@pytest.mark.kernel
@pytest.mark.needs("a CPU")
def test_the_plain_path_is_the_files_that_a_first_call_runs(script):
    listed = [file for folder in script.PLAIN_PATH for file in script.files_in(folder)]
    assert sorted(listed) == sorted(script.first_call())


@EACH_PAGE
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)[^)]*\)", re.sub(r"(?s)```.*?```", "", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_refusal_has_an_example():
    assert re.findall(r"### `(\w+)`", read("docs/refusals.md")) == list(REFUSALS)


def section(heading):
    """Of the reference, as far as the next heading."""
    return read("docs/reference.md").split(f"# {heading}\n")[1].partition("\n#")[0]


@pytest.mark.parametrize("module", MODULES)
def test_the_public_names_are_those_listed(module):
    listed = re.findall(r"(?m)^(?:\| \[?)?`(\w+)", section(f"`{module}`"))
    assert sorted(listed) == sorted(importlib.import_module(module).__all__)


@pytest.mark.parametrize(
    ("heading", "record"), [("`Options`", mf.Options), ("a `Compilation`", mf.Compilation)]
)
def test_every_public_field_is_described(heading, record):
    public = {each.name for each in dataclasses.fields(record) if not each.name.startswith("_")}
    assert public <= set(re.findall(r"(?m)^\| `(\w+)`", section(f"The fields of {heading}")))


def test_quoted_ir_and_opencl_are_what_the_compiler_writes(monkeypatch):
    monkeypatch.setenv("MINIFUSER_SCHEDULE", "cpu")
    (text,) = blocks("docs/ir.md", "")
    assert str(mf.parse(text)) == text.strip()
    call = Request("lstm_cell").load()
    compilation = mf.explain(call.jitted, *np.ones((5, 8, 1024), np.float32))
    (kernel,) = compilation.kernels
    graphs, loops = (str(s.graph) for s in compilation.steps), (s.loops for s in kernel.steps)
    written = "\n".join([*graphs, *loops, kernel.source])
    quoted = "".join(code for tag in ("", "text", "c") for code in blocks("docs/map.md", tag))
    assert {line.strip() for line in quoted.splitlines() if line not in written} == {"..."}


@pytest.mark.kernel
@pytest.mark.parametrize(
    "page",
    # Making refusals.md runs its examples.
    [page for page in PAGES if blocks(page, "python") and page.name != "refusals.md"],
    ids=lambda page: page.name,
)
def test_code_examples_run_on_a_device(page, tmp_path, monkeypatch):
    if page.name == "dask.md":
        pytest.importorskip("dask.array")
    if page.name == "torch_compile.md":
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    with counting() as grown:
        for number, code in enumerate(blocks(page, "python")):
            file = tmp_path / f"example_{number}.py"  # A function is split only if it has source.
            file.write_text(code, encoding="utf-8")
            exec(compile(code, file, "exec"), names)
    assert grown.launches and not grown.fallbacks
