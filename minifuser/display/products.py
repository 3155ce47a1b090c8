"""Who computes each product, BLAS or a kernel, and why. The fuser has one decision for each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from minifuser.display.folding import times
from minifuser.passes.decisions import Decision


class Placement(NamedTuple):
    names: tuple[str, ...]
    engine: str  # "BLAS" or "a kernel".
    why: str

    @property
    def heading(self) -> str:
        names = ", ".join(f"%{name}" for name in self.names)
        return f"{names}: {'each ' * (len(self.names) > 1)}in {self.engine}"


def is_placement(decision: Decision) -> bool:
    """A `blas` refusal with two nodes is about an edge to or from the product."""
    return decision.reason in ("product", "blas") and len(decision.nodes) == 1


def placements(folds: Iterable[Sequence[Decision]]) -> list[Placement]:
    """Products that are in the same place for the same reason go together.

    `folds` are as `folded_decisions` gives them, so each layer's product is not listed again.
    """
    alike: dict[tuple[str, str], list[str]] = {}
    for decision, *repeats in (fold for fold in folds if is_placement(fold[0])):
        why = decision.sentence.partition(". ")[2]  # After "BLAS computes %y. "
        engine = "BLAS" if decision.is_refusal else "a kernel"
        alike.setdefault((engine, why), []).append(decision.nodes[0] + times(1 + len(repeats)))
    return [Placement((*names,), *key) for key, names in alike.items()]


def in_blas(decisions: Iterable[Decision]) -> set[str]:
    return {each.nodes[0] for each in decisions if is_placement(each) and each.is_refusal}


def not_fused(decisions: Iterable[Decision]) -> list[Decision]:
    """The refusals, less the placements. The obvious ones, at the edges of a call, go last."""
    refusals = (each for each in decisions if each.is_refusal and not is_placement(each))
    return sorted(refusals, key=lambda each: each.reason in ("library_call", "blas"))
