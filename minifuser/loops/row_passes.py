"""Sort a row's reductions and stores into passes. Each waits for the results of those before."""

from __future__ import annotations

from collections.abc import Container, Sequence

from minifuser.loops.operations import Access, Operation, Pass


def passes_needed(operations: Sequence[Operation]) -> dict[str, int]:
    """For each value, how many passes must end before it is known."""
    waits: dict[str, int] = {}
    for each in operations:
        waits[each.name] = max(map(waits.__getitem__, each.inputs), default=0) + each.reduces_row
    return waits


def in_passes(
    operations: Sequence[Operation], stores: Sequence[Access], apart: Container[str] = ()
) -> tuple[Pass, ...]:
    """A product with free dimensions has more loops than a sum, so it is named to go `apart`."""
    waits, reductions = passes_needed(operations), [x for x in operations if x.reduces_row]
    reducing = max(waits.values())
    # If no stored element needs the last reduction, its pass can store as it goes.
    storing = max([reducing - 1, *(waits[store.value] for store in stores)])
    passes = []
    for at in range(max(reducing, storing + 1)):
        ready = [each for each in reductions if waits[each.name] == at + 1]
        ready.sort(key=lambda each: each.kind == "matmul")  # The first says how carefully to add.
        together = tuple(each for each in ready if each.name not in apart)
        passes.append(Pass(together, tuple(stores) if at == storing else ()))
        passes += [Pass((each,), ()) for each in ready if each.name in apart]
    return tuple(each for each in passes if each.wanted)
