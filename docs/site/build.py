"""Build the lessons and the docs into a static site: `python docs/site/build.py`.

This gathers the pages into a folder that mirrors the repository, and Sphinx does the rest. Any
arguments go to Sphinx: with `-D nb_execution_mode=off`, the lessons are not run.

The pages link to source files by relative paths. Each such file gets a page of its own, so the
site is whole wherever it is served from.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import jupytext
import nbformat
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
GATHERED, SITE = ROOT / "build" / "site_pages", ROOT / "build" / "site"

LANGUAGES = {".py": "python", ".cl": "c", ".toml": "toml", ".js": "javascript", ".css": "css"}
TEXT = {*LANGUAGES, ".ir", ".txt", ".html", ".md"}  # Other files, such as pictures, are copied.
# Code comes first, so that `Constant[value=1](%x)` in it is not taken for a link.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?P<path>[^)#:\s]+)(?=[#)])", re.DOTALL)
KERNEL = {"name": "python3", "display_name": "Python 3"}
ANSWERS = "**Answers.**"


class Pages:
    """Writes each page, and then those of the source files that it links to."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.readme = root / "README.md"
        self.lessons = sorted(root.glob("tutorials/[0-9]*.py"))
        self.docs = sorted(root.glob("docs/*.md"))
        self.written: set[Path] = set()

    def place_of(self, path: Path) -> Path:
        """Where the page for this file or folder goes."""
        place = self.folder / path.relative_to(self.root)
        if path == self.readme:
            return self.folder / "index.md"
        if path in self.lessons:
            return place.with_suffix(".ipynb")
        if path in self.docs or is_copied(path):
            return place
        return place.with_name(f"{place.name}.source.md")

    def write(self, path: Path) -> Path:
        place = self.place_of(path)
        if path not in self.written:
            self.written.add(path)
            place.parent.mkdir(parents=True, exist_ok=True)
            if is_copied(path):
                shutil.copyfile(path, place)
            else:
                place.write_text(self.text_of(path), encoding="utf-8")
        return place

    def text_of(self, path: Path) -> str:
        if path in self.lessons:
            return self.notebook_of(path)
        if path in self.docs:
            return self.relinked(path.read_text("utf-8"), path)
        if path == self.readme:
            text = self.relinked(path.read_text("utf-8"), path)
            # In the order of the table that ends the README.
            docs = sorted(self.docs, key=lambda page: text.rfind(f"(docs/{page.name})"))
            return text + self.contents("Lessons", self.lessons) + self.contents("Docs", docs)
        return self.source_page(path)

    def relinked(self, markdown: str, page: Path) -> str:
        """Point each link at its target's page. Sphinx reports one that leads nowhere."""

        def relink(found: re.Match[str]) -> str:
            if not found["path"]:
                return found[0]
            target = (page.parent / found["path"]).resolve()
            if not target.exists() or self.root not in target.parents:
                return found[0]
            path = os.path.relpath(self.write(target), self.place_of(page).parent)
            return f"]({Path(path).as_posix()}"

        return CODE_OR_LINK.sub(relink, markdown)

    def contents(self, caption: str, pages: Iterable[Path]) -> str:
        names = "\n".join(self.write(page).relative_to(self.folder).as_posix() for page in pages)
        return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{names}\n```\n"

    def notebook_of(self, lesson: Path) -> str:
        """Under "Predict, then run", the output and the answers are folded away."""
        notebook = jupytext.read(lesson)
        notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
        section = ""
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                section = [section, *re.findall(r"(?m)^## (.*)", cell.source)][-1]
                cell.source = with_answers_folded(self.relinked(cell.source, lesson))
            elif section.startswith("Predict"):
                cell.metadata["tags"] = ["hide-output"]
        return nbformat.writes(notebook)

    def source_page(self, path: Path) -> str:
        if path.is_dir():
            names = sorted({each.name for each in path.glob("[!.]*")} - {"__pycache__"})
            links = "".join(f"- [`{name}`]({path.name}/{name})\n" for name in names)
            body = self.relinked(links, path)
        else:
            fence, language = "`" * 8, LANGUAGES.get(path.suffix, "text")
            body = f"{fence}{language}\n{path.read_text('utf-8')}\n{fence}\n"
        title = path.relative_to(self.root).as_posix()
        return f"---\norphan: true\nnosearch: true\n---\n# `{title}`\n\n{body}"


def is_copied(path: Path) -> bool:
    return path.is_file() and path.suffix not in TEXT


def with_answers_folded(markdown: str) -> str:
    if not markdown.startswith(ANSWERS):
        return markdown
    answers, heading, rest = markdown.removeprefix(ANSWERS).partition("\n## ")
    return f"<details><summary>Answers</summary>\n\n{answers}\n\n</details>\n{heading}{rest}"


def main() -> int:
    for folder in (GATHERED, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    pages = Pages(ROOT, GATHERED)
    pages.write(pages.readme)
    options = ["--fail-on-warning", "--quiet", "--conf-dir", str(HERE)]
    options += ["--doctree-dir", str(GATHERED / ".doctrees")]
    status = build_main([*options, *sys.argv[1:], str(GATHERED), str(SITE)])
    if status == 0:
        print(f"Open {SITE / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())
