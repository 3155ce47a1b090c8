"""What a schedule costs on a model of a device. It is counted, so it is the same for everyone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import minifuser as mf
from minifuser.compile import compile_graph
from minifuser.display.traffic import count_accesses, fetches
from minifuser.ir.types import Shape
from minifuser.loops import interpret
from minifuser.loops.buffers import arrays_of
from minifuser.loops.nest import Nest
from minifuser.passes.options import Target


@dataclass(frozen=True)
class Traffic:
    fetches: int  # From memory: cache lines on a CPU, and transactions on a GPU.
    accesses: int  # Loads and stores, of local memory too. A whole vector or warp makes one.


def nest_of(function: Callable[..., Any], *shapes: Shape, device: str = "cpu") -> Nest:
    """The naive nest of a function of float32 arrays, for a model of a "cpu" or of a "gpu"."""
    arrays = [np.zeros(shape, np.float32) for shape in shapes]
    graph = mf.explain(mf.jit(function, strict=True), *arrays).steps[0].graph
    options = mf.Options(device, products="kernel")
    target = Target(device, is_tuned=False, products="kernel")
    kernels = compile_graph("nest", graph, target, options, {}).kernels
    if len(nests := [nest for kernel in kernels for nest in kernel.nests]) != 1:
        raise mf.MinifuserError(f"nest_of takes a function with one loop nest, not {len(nests)}")
    return nests[0].history[0]


def peak_bytes(nest: Nest) -> int:
    """What one task holds at once: its accumulators, its cached values and its tiles."""
    return sum(size for *_, size in arrays_of(nest))


def traffic_of(nest: Nest) -> Traffic:
    """Run a small nest in the interpreter, and count. A race is an error."""
    touches = list(interpret(nest))
    # A load from a tile in local memory fetches nothing, but it is still an instruction.
    any_type = next(iter(nest.types.values()))
    with_tiles = nest.changed(types={touch.array: any_type for touch in touches})
    return Traffic(sum(fetches(nest, touches)), count_accesses(with_tiles, touches))
