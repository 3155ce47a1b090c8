"""The site's builder, on a tiny repository. `.ci/run` builds the real site."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("furo")

LESSON = """\
# %% [markdown]
# # 1. A lesson
#
# ## Predict, then run

# %%
print(6 * 7000)

# %% [markdown]
# **Answers.**
#
# See [the page](../docs/page.md#a-heading).
"""
FILES = {
    "README.md": "# Home\n\n[A lesson](tutorials/01_one.py), and [a folder](package).\n",
    "docs/page.md": "# A page\n\n## A heading\n\n[Home](../README.md), and `f[a=1](package)`.\n",
    "package/module.py": "A_NAME_IN_THE_SOURCE = 1\n",
    "tutorials/01_one.py": LESSON,
}


def build(root, files):
    shutil.copytree(Path(__file__).parent.parent / "docs/site", root / "docs/site")
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    command = [sys.executable, root / "docs/site/build.py"]
    return subprocess.run(command, capture_output=True, text=True)


def test_lessons_are_run_and_linked_source_gets_a_page(tmp_path):
    done = build(tmp_path, FILES)
    assert done.returncode == 0, done.stderr

    def page(name):
        return (tmp_path / "build/site" / name).read_text(encoding="utf-8")

    lesson = page("tutorials/01_one.html")
    assert "42000" in lesson and "Show the output" in lesson
    assert "<summary>Answers</summary>" in lesson and "../docs/page.html#a-heading" in lesson
    assert "package/module.py.source.html" in page("package.source.html")
    assert "A_NAME_IN_THE_SOURCE" in page("package/module.py.source.html")


def test_each_broken_link_is_named_and_fails_the_build(tmp_path):
    links = "[A](../package/gone.py) [B](page.md#no-such-heading) ![C](lost.svg)"
    done = build(tmp_path, FILES | {"docs/broken.md": f"# Broken\n\n{links}\n"})
    assert done.returncode != 0
    assert all(name in done.stderr for name in ("gone.py", "no-such-heading", "lost.svg"))


def test_a_lesson_that_raises_fails_the_build(tmp_path):
    done = build(tmp_path, FILES | {"tutorials/01_one.py": LESSON.replace("6 * 7000", "1 / 0")})
    assert done.returncode != 0 and "ZeroDivisionError" in done.stderr
