"""The fuser's working state: nodes gathered into groups, and an order in which those can run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from minifuser.errors import MinifuserError
from minifuser.ir import Graph, Node, Value
from minifuser.ops.record import Role
from minifuser.ops.table import is_literal, role_of
from minifuser.passes.costs import bytes_moved
from minifuser.passes.spaces import Space, space_of


@dataclass(frozen=True, eq=False)
class Group:
    """A would-be kernel. A node that cannot be in one is a group that never merges."""

    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]  # What it reads from outside. Literals are written into the source.
    outputs: tuple[Value, ...]  # What it must write to memory, because others need it.
    reductions: tuple[Node, ...]  # And scans, which loop over rows in the same way.
    concats: tuple[Node, ...]
    products: tuple[Node, ...]
    gathers: tuple[Node, ...]

    @cached_property
    def space(self) -> Space:
        """Its loops, if it has products. Raises Misfit."""
        return space_of(self.nodes, self.outputs)

    @cached_property
    def depths(self) -> dict[Value, int]:
        """For each value, the longest chain of its reductions that the value has to wait for."""
        depths: dict[Value, int] = {}
        for node in self.nodes if self.reductions else ():
            before = max((depths.get(value, 0) for value in node.inputs), default=0)
            depths[node.output] = before + (node in self.reductions)
        return depths

    @property
    def reduction_depth(self) -> int:
        """The longest chain of reductions in which each needs the one before. Softmax has 2."""
        return max(self.depths.values(), default=0)

    def stored(self) -> list[Value]:
        """The values that its stores write: a concatenation is written piece by piece."""
        values = [*self.outputs, *(piece for node in self.concats for piece in node.inputs)]
        whole = {node.output for node in self.concats}
        return [value for value in values if value not in whole]


@dataclass(frozen=True)
class Candidate:
    """Two groups that might merge. `first` runs before `second`."""

    first: Group
    second: Group
    merged: Group


class Grouping:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._results = set(graph.outputs)
        self.group_of = {node: self._alone(node) for node in graph.nodes}
        self._position = {group: at for at, group in enumerate(self.group_of.values())}
        self._bytes: dict[Group, int] = {}

    def in_order(self) -> list[Group]:
        return sorted(self._position, key=self._position.__getitem__)

    def bytes_moved(self, group: Group) -> int:
        if group not in self._bytes:
            self._bytes[group] = bytes_moved(group.inputs, group.outputs, self.graph.producers)
        return self._bytes[group]

    def bytes_saved(self, candidate: Candidate) -> int:
        apart = self.bytes_moved(candidate.first) + self.bytes_moved(candidate.second)
        return apart - self.bytes_moved(candidate.merged)

    def candidate(self, one: Group, other: Group) -> Candidate:
        first, second = sorted((one, other), key=self._position.__getitem__)
        passed_on = set(first.outputs)
        inputs = (*first.inputs, *(value for value in second.inputs if value not in passed_on))
        outputs = [
            value
            for value in first.outputs
            if value in self._results
            or any(self.group_of[user] not in (first, second) for user in self.graph.users[value])
        ]
        merged = Group(
            first.nodes + second.nodes,
            tuple(dict.fromkeys(inputs)),
            (*outputs, *second.outputs),
            first.reductions + second.reductions,
            first.concats + second.concats,
            first.products + second.products,
            first.gathers + second.gathers,
        )
        return Candidate(first, second, merged)

    def readers_until(self, last: Group) -> Callable[[Group], list[Group]]:
        """The groups that read a group's results. Any that runs after `last` cannot lead to it."""
        end = self._position[last]
        return lambda group: [
            each
            for each in self._readers(group)
            if each is not group and self._position[each] <= end
        ]

    def between(self, candidate: Candidate) -> list[Group]:
        """The groups that must run after the first and before the second, in order."""
        after, before = self._neighbours(candidate)
        return sorted(after & before, key=self._position.__getitem__)

    def merge(self, candidate: Candidate) -> None:
        """Only groups that lie between the two can need to move, so the rest keep their places."""
        after, before = (
            sorted(s, key=self._position.__getitem__) for s in self._neighbours(candidate)
        )
        if not set(after).isdisjoint(before):  # Only a replaced check lets it come to this.
            names = " and ".join(
                f"%{g.nodes[-1].name}" for g in (candidate.first, candidate.second)
            )
            raise MinifuserError(f"the cycle check let {names} merge, but that makes a cycle")
        moving = (candidate.first, *before, *after, candidate.second)
        places = sorted(self._position.pop(group) for group in moving)
        # Two groups become one, so a position is left over. Give the merged group the later one, so
        # that its results wait in memory for less time.
        del places[len(before)]
        self._position.update(zip((*before, candidate.merged, *after), places, strict=True))
        for group in (candidate.first, candidate.second):
            self._bytes.pop(group, None)
        self.group_of.update(dict.fromkeys(candidate.merged.nodes, candidate.merged))

    def _neighbours(self, candidate: Candidate) -> tuple[set[Group], set[Group]]:
        """The groups between the two that need the first, and those that the second needs."""
        low, high = self._position[candidate.first], self._position[candidate.second]

        def reachable(start: Group, step: Callable[[Group], Iterator[Group]]) -> set[Group]:
            found: set[Group] = set()
            stack = [start]
            while stack:
                for group in step(stack.pop()):
                    if low < self._position[group] < high and group not in found:
                        found.add(group)
                        stack.append(group)
            return found

        return reachable(candidate.first, self._readers), reachable(candidate.second, self._writers)

    def _readers(self, group: Group) -> Iterator[Group]:
        return (self.group_of[user] for value in group.outputs for user in self.graph.users[value])

    def _writers(self, group: Group) -> Iterator[Group]:
        producers = self.graph.producers
        return (self.group_of[producers[value]] for value in group.inputs if value in producers)

    def _alone(self, node: Node) -> Group:
        role = role_of(node)
        inputs = [v for v in node.inputs if not is_literal(self.graph.producers.get(v))]
        return Group(
            (node,),
            tuple(dict.fromkeys(inputs)),
            node.outputs,
            reductions=(node,) if role in (Role.REDUCTION, Role.SCAN) else (),
            concats=(node,) if role is Role.CONCAT else (),
            products=(node,) if role is Role.PRODUCT else (),
            gathers=(node,) if role is Role.GATHER else (),
        )
