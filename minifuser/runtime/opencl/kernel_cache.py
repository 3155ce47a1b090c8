"""Build each kernel once.

A kernel's source holds its *fusion*: the ops, dtypes and constants, without names or sizes. So
groups with one fusion share their kernels. It may have several, for other layouts or schedules.
"""

from __future__ import annotations

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np

from minifuser.errors import MinifuserError
from minifuser.ir import Graph, Node
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.runtime.counters import count
from minifuser.runtime.opencl.building import build_program, kernel_options
from minifuser.runtime.opencl.devices import Device
from minifuser.runtime.opencl.driver import opencl

MAX_KERNELS = 128  # Each holds up to 3 MB in the driver.


def register_fusion(group: Node | Graph) -> str:
    """The key of a `FusionGroup` node, or of its subgraph. Groups with one key share kernels."""
    if isinstance(group, Node) and group.kind is not FUSION_GROUP:
        raise MinifuserError(f"register_fusion takes a FusionGroup, not {group!r}")
    graph = group.subgraph if isinstance(group, Node) else group
    numbers = {value: number for number, value in enumerate((*graph.inputs, *graph.producers))}
    structure = (
        [value.known_type and value.type.dtype.str for value in numbers],
        [(node.kind, [numbers[v] for v in node.inputs], _constant(node)) for node in graph.nodes],
        [numbers[value] for value in graph.outputs],
    )
    return hashlib.sha256(repr(structure).encode()).hexdigest()[:16]


def _constant(node: Node) -> object:
    """Attributes other than these are about axes and sizes, which belong to the layout."""
    if "value" in node.attributes:
        return np.asarray(node.attributes["value"]).tobytes()
    return node.attributes.as_dict().get("dtype")


@lru_cache(maxsize=MAX_KERNELS)
def built_kernel(source: str, entry_points: tuple[str, ...], device: Device) -> list[Any]:
    """A `pyopencl.Kernel` for each. Hold the driver's lock, or two threads may both build them."""
    count("builds")
    program = build_program(device._context, source, kernel_options(device._handle))
    return [opencl().Kernel(program, name) for name in entry_points]
