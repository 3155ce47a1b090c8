"""What one pass did. A value keeps its name through passes, so this only compares names."""

from __future__ import annotations

from dataclasses import dataclass

from minifuser.display.words import counted
from minifuser.ir import Graph, Node, Value
from minifuser.ir.symbol import FUSED_CONCAT


@dataclass(frozen=True)
class Changes:
    added: tuple[Node, ...] = ()
    removed: tuple[Node, ...] = ()
    rewritten: tuple[tuple[Node, Node], ...] = ()  # Each as it was, and as it is.
    results: tuple[tuple[int, Value, Value], ...] = ()  # Its place, what it was, and what it is.

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.rewritten or self.results)

    def __str__(self) -> str:
        counts = {"added": self.added, "removed": self.removed, "rewritten": self.rewritten}
        listed = [f"{len(nodes)} {word}" for word, nodes in counts.items() if nodes]
        if self.results:
            listed.append(f"{counted(len(self.results), 'result')} changed")
        return ", ".join(listed) or "no node changed"

    @property
    def result_sentences(self) -> list[str]:
        return [f"Result {at} was {old}, and is now {new}." for at, old, new in self.results]


def changes_between(before: Graph, after: Graph) -> Changes:
    """Moving into a fusion group does not count as a change to a node."""
    old, new = ({node.name: node for node in graph.flat_nodes()} for graph in (before, after))
    return Changes(
        added=tuple(node for name, node in new.items() if name not in old),
        removed=tuple(node for name, node in old.items() if name not in new),
        rewritten=tuple(
            (old[name], node)
            for name, node in new.items()
            if name in old and node is not old[name] and _text(node) != _text(old[name])
        ),
        results=tuple(
            (at, was, now)
            for at, (was, now) in enumerate(zip(before.outputs, after.outputs, strict=True))
            if was.name != now.name
        ),
    )


def _text(node: Node) -> str:
    return repr(node).replace(f"= {FUSED_CONCAT}[", "= concatenate[")
