"""One HTML file that shows a whole compilation, and needs no server or network.

Three panes are linked by CSS classes alone. Whatever comes from one line of source has the class
`line-N`, and whatever descends from one node of the traced graph has `root-N`.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import pygments
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from minifuser import Compilation
from minifuser.checks.verification import Verification
from minifuser.codegen.kernel import Kernel
from minifuser.display.changes import Changes, changes_between
from minifuser.display.sources import Excerpt, source_excerpts
from minifuser.display.text import CHECK_HEADINGS, ERROR_NOTE, check_row, headline, totals, verdict
from minifuser.ir import Node
from minifuser.ir.printer import format_graph
from minifuser.passes.decisions import format_bytes
from minifuser.passes.pipeline import Step
from minifuser_viz.drawing import TooLargeToDraw, draw_with
from minifuser_viz.panel import Pen
from minifuser_viz.style import LIGHT

_TEMPLATES = Environment(
    loader=PackageLoader("minifuser_viz"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Line:
    number: int
    markup: Markup
    classes: str  # Empty if it is linked to nothing.


class Links:
    """Numbers stand for names and lines, so that no text of the user's gets into a class."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def tag(self, kind: str, key: Hashable) -> str:
        return f"{kind}-{self._numbers.setdefault((kind, key), len(self._numbers))}"

    def of(self, name: str, node: Node | None) -> str:
        if node is None:
            return self.tag("root", name)
        members = node.subgraph.nodes if "subgraph" in node.attributes else (node,)
        roots = (self.tag("root", each.ancestor or each.name) for each in members)
        lines = (self.tag("line", each.origin) for each in members if each.origin)
        return " ".join(dict.fromkeys((*roots, *lines)))


def report_html(verification: Verification) -> str:
    compilation, links = verification.compilation, Links()
    steps = compilation.steps
    formatter: Any = HtmlFormatter(style="xcode")
    overview = _picture(compilation, links, "overview")
    traced_lines = {node.origin for node in steps[0].graph.nodes}
    return _TEMPLATES.get_template("report.html").render(
        compilation=compilation,
        headline=headline(compilation),
        verdict=verdict(verification),
        passed=verification.first_divergence is None,
        overview=overview,
        excerpts=[_excerpt(each, traced_lines, links) for each in source_excerpts(steps[0].graph)],
        steps=[
            _step(compilation, before, step, links)
            for before, step in zip((None, *steps), steps, strict=False)
        ],
        kernels=[_kernel(compilation, kernel, links) for kernel in compilation.kernels],
        checks=[(check, check_row(check)) for check in verification.checks],
        check_headings=CHECK_HEADINGS,
        error_note=ERROR_NOTE,
        format_bytes=format_bytes,
        syntax_colours=Markup(formatter.get_style_defs(".code")),
    )


def _picture(compilation: Compilation, links: Links, key: str, step: str | None = None) -> Markup:
    pen = Pen(LIGHT, classes=lambda box: links.of(box.name, box.node))
    try:
        svg = draw_with(pen, compilation, step, changes=step is not None)._repr_svg_()
    except TooLargeToDraw as error:
        return Markup('<p class="note">There is no picture: {}.</p>').format(
            str(error).split(";")[0]
        )
    # Graphviz numbers the ids of each picture from 1, and titles each node with its id.
    svg = re.sub(r"<title>[^<]*</title>", "", svg)
    return Markup(re.sub(r'(<g) id="', rf'\1 id="{key}-', svg))


def _step(
    compilation: Compilation, before: Step | None, step: Step, links: Links
) -> dict[str, Any]:
    changes = changes_between(before.graph, step.graph) if before else Changes((), (), ())
    is_idle = before is not None and not changes and step is not compilation.steps[-1]
    return {
        "step": step,
        "totals": totals(step),
        "changes": changes,
        "is_idle": is_idle,
        "picture": None if is_idle else _picture(compilation, links, step.name, step.name),
        "text": format_graph(step.graph, brief=True),
    }


def _excerpt(excerpt: Excerpt, traced: set[Any], links: Links) -> dict[str, Any]:
    classes = [links.tag("line", each) if each in traced else "" for each in excerpt.origins]
    lines = _highlighted(excerpt.lines, excerpt.language, excerpt.first_line, classes)
    return {"file": PurePath(excerpt.file).name, "lines": lines}


def _kernel(compilation: Compilation, kernel: Kernel, links: Links) -> dict[str, Any]:
    nodes = {
        value.name: node
        for node in compilation.steps[-1].graph.flat_nodes()
        for value in node.outputs
    }
    classes = [links.of(name, nodes.get(name)) if name else "" for name in kernel.line_values]
    lines = _highlighted(kernel.source.splitlines(), "c", 1, classes)
    return {"helpers": lines[: kernel.entry_line], "body": lines[kernel.entry_line :]}


def _highlighted(
    lines: Sequence[str], language: str, first: int, classes: Sequence[str]
) -> list[Line]:
    """Pygments escapes the text, and closes its spans at the end of each line."""
    lexer = get_lexer_by_name(language, stripnl=False)
    markup = pygments.highlight("\n".join(lines) + "\n", lexer, HtmlFormatter(nowrap=True))
    rows = enumerate(zip(markup.split("\n"), classes, strict=False), first)
    return [Line(number, Markup(text), linked) for number, (text, linked) in rows]
