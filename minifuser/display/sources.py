"""The user's source behind a graph: each function that made a node, in full."""

from __future__ import annotations

import ast
import inspect
import linecache
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from minifuser.checks.verification import Verification
from minifuser.ir import Graph, Origin
from minifuser.ir.origin import printable
from minifuser.syntax import syntax_tree


@dataclass(frozen=True)
class Excerpt:
    file: str
    first_line: int
    lines: tuple[str, ...]

    @property
    def language(self) -> str:
        return "text" if self.file.endswith(".ir") or self.file.startswith("<graph") else "python"

    @property
    def origins(self) -> list[Origin]:
        return [Origin(self.file, self.first_line + at) for at in range(len(self.lines))]


def source_excerpts(graph: Graph) -> list[Excerpt]:
    return excerpts_around(node.origin for node in graph.flat_nodes())


def program_source(verification: Verification) -> list[Excerpt]:
    """`return x` makes no node, so then the function itself is asked where it is."""
    graph, function = verification.compilation.steps[0].graph, inspect.unwrap(verification.function)
    if graph.nodes or not inspect.isfunction(function):
        return source_excerpts(graph)
    code = function.__code__
    last_line = max(line or 0 for *_, line in code.co_lines())  # The first may be a decorator's.
    return excerpts_around([Origin(code.co_filename, last_line)])


def excerpts_around(origins: Iterable[Origin | None]) -> list[Excerpt]:
    """Source that cannot be read, such as a line typed at Python's prompt, is left out."""
    used: dict[str, set[int]] = defaultdict(set)
    for origin in origins:
        if origin and origin.text:
            used[origin.file].add(origin.line)

    excerpts = []
    for file, numbers in used.items():
        lines = linecache.getlines(file)
        functions = _functions("".join(lines))
        spans = {next((f for f in functions if n in f), range(n, n + 1)) for n in numbers}
        for span in _joined(sorted(spans, key=lambda span: span.start)):
            shown = (printable(line.rstrip()) for line in lines[span.start - 1 : span.stop - 1])
            excerpts.append(Excerpt(file, span.start, tuple(shown)))
    return excerpts


def _functions(source: str) -> list[range]:
    """The lines of each function, with inner ones before those that hold them."""
    try:
        nodes = ast.walk(syntax_tree(source))
    except SyntaxError:  # It is IR text, or it has been edited since it ran.
        return []
    definitions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return sorted((range(f.lineno, (f.end_lineno or f.lineno) + 1) for f in definitions), key=len)


def _joined(spans: list[range]) -> list[range]:
    joined: list[range] = []
    for span in spans:
        if joined and span.start <= joined[-1].stop:
            last = joined.pop()
            span = range(last.start, max(last.stop, span.stop))
        joined.append(span)
    return joined
