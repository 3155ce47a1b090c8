"""What `split` and `reorder` do to the list of a nest's loops, as plain data.

    i, j  ->  split i  ->  i1, i, j  ->  split j  ->  i1, i, j1, j  ->  reorder  ->  i1, j1, i, j

A loop's name is that of its dimension, with a number if a split made it.
"""

from __future__ import annotations

from string import digits

from minifuser.parts import part


@part("split_loop")
def split_loop(loops: list[tuple[str, int]], name: str, factor: int) -> list[tuple[str, int]]:
    """The loops, each a name and a step, with a new one around the loop of this name."""
    names = [each for each, _ in loops]
    at, dimension = names.index(name), name.rstrip(digits)
    number = sum(each.rstrip(digits) == dimension for each in names)
    return [*loops[:at], (f"{dimension}{number}", factor * loops[at][1]), *loops[at:]]


@part("reorder_loops")
def reorder_loops(names: list[str], moved: list[str]) -> list[str]:
    """The loops, with those in `moved` in that order. Raises ValueError if that is not legal."""
    waiting = iter(moved)
    order = [next(waiting) if name in moved else name for name in names]
    around: dict[str, str] = {}  # For each dimension, its last loop so far.
    for name in names:
        outer = around.get(dimension := name.rstrip(digits))
        if outer and order.index(name) < order.index(outer):
            raise ValueError(f"{name} starts from {outer}, so must stay inside it")
        around[dimension] = name
    return order
