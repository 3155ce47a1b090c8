"""What the passes decided, as data. Reports and pictures show this, and work nothing out again."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from minifuser.ir import Graph


class Verdict(StrEnum):
    REWRITTEN = "rewritten"
    MERGED = "merged"
    ILLEGAL = "illegal"  # One kernel could not give the right answer, or is not allowed.
    UNSUPPORTED = "unsupported"  # One kernel could be right, but this compiler cannot write it.
    UNPROFITABLE = "unprofitable"  # One kernel would be right, but slower or larger.


# Every reason not to fuse. docs/refusals.md has an example of each.
REFUSALS = {
    "library_call": Verdict.UNSUPPORTED,
    "float64": Verdict.UNSUPPORTED,
    "one_work_item": Verdict.UNSUPPORTED,
    "product_loops": Verdict.UNSUPPORTED,
    "cycle": Verdict.ILLEGAL,
    "view": Verdict.ILLEGAL,
    "reshape": Verdict.ILLEGAL,
    "concat_result": Verdict.ILLEGAL,
    "look_up": Verdict.ILLEGAL,
    "reduction_axes": Verdict.ILLEGAL,
    "reduction_shape": Verdict.ILLEGAL,
    "argument_limit": Verdict.ILLEGAL,
    "forbidden": Verdict.ILLEGAL,
    "recomputation": Verdict.UNPROFITABLE,
    "overlapping_views": Verdict.UNPROFITABLE,
    "peak_memory": Verdict.UNPROFITABLE,
    "kernel_size": Verdict.UNPROFITABLE,
    "nothing_shared": Verdict.UNPROFITABLE,
    "blas": Verdict.UNPROFITABLE,
    "few_rows": Verdict.UNPROFITABLE,
    "wide_rows": Verdict.UNPROFITABLE,
}


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str  # A short code, such as `cycle`.
    nodes: tuple[str, ...]  # The names of their results. Of two, the one that runs first is first.
    sentence: str
    bytes: int = 0  # The memory traffic that a merge saves, or that a refusal leaves.
    step: str = ""  # The pass, which the pipeline fills in.

    @property
    def is_refusal(self) -> bool:
        return self.verdict in (Verdict.ILLEGAL, Verdict.UNSUPPORTED, Verdict.UNPROFITABLE)

    def __str__(self) -> str:
        return f"[{self.verdict}: {self.reason}] {self.sentence}"


class Refusal(NamedTuple):
    reason: str
    sentence: str

    def decision(self, nodes: tuple[str, ...], bytes: int) -> Decision:
        return Decision(REFUSALS[self.reason], self.reason, nodes, self.sentence, bytes)


class PassResult(NamedTuple):
    graph: Graph
    decisions: tuple[Decision, ...]


def format_bytes(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"
