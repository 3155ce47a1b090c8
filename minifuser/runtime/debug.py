"""Run a whole graph as one kernel: the shortest way from IR to a device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from minifuser.compile import kernel_for, run_passes
from minifuser.errors import MinifuserError
from minifuser.ir import Attributes, Graph, Node, TensorType, Value
from minifuser.ir.memory import allocate
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ir.types import Array
from minifuser.ops.emitter import substituted
from minifuser.ops.interpreter import run_graph
from minifuser.ops.lint import lint
from minifuser.ops.record import KERNEL_ROLES, Role
from minifuser.ops.specialize import argument_types, specialize
from minifuser.ops.table import base_of, role_of
from minifuser.passes.device_limits import has_kernel
from minifuser.passes.fuse import grouped_graph
from minifuser.passes.groups import Grouping
from minifuser.passes.legality import why_illegal
from minifuser.passes.options import Options, Target
from minifuser.passes.rewriter import Rewriter
from minifuser.runtime.opencl.devices import choose_device, target_for
from minifuser.runtime.opencl.launch import Launcher


def debug_launch_graph(
    graph: Graph, inputs: Sequence[Any], outputs: Sequence[Array] | None = None
) -> list[Array]:
    """Run `graph` as a single kernel, and return its outputs. It never falls back.

    The kernel writes straight into `outputs`, if they are given, whatever their strides.
    """
    lint(graph)
    graph = _with_stored_results(specialize(graph, argument_types(graph, inputs)))
    if outputs is None:
        outputs = [allocate(value.type) for value in graph.outputs]
    _check_outputs(graph, inputs, outputs)

    device = choose_device()
    target = target_for(device, Options())
    *_, last_pass, _ = run_passes(graph, target, Options(skip=["fuse"]))
    graph = _as_one_group(last_pass.graph, target)
    (group,) = (node for node in graph.nodes if node.kind is FUSION_GROUP)

    # What comes before the kernel is only views and scalars, and what comes after only squeezes.
    before = Graph(graph.inputs, graph.nodes[: graph.nodes.index(group)], group.inputs)
    stored = [base_of(value, graph.producers) for value in graph.outputs]
    arrays = {v: array.reshape(v.type.shape) for v, array in zip(stored, outputs, strict=True)}
    kernel = kernel_for(_writing_to(group, arrays), target)
    operands = [np.asarray(operand) for operand in run_graph(before, inputs)]
    Launcher(kernel, device).run([*operands, *(arrays[value] for value in group.outputs)])
    return list(outputs)


def _with_stored_results(graph: Graph) -> Graph:
    """A result that is an input or a view is copied, to give the kernel something to store."""
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        rewriter.add(node)
    results: list[Value] = []
    for value in graph.outputs:
        producer = graph.producers.get(value)
        is_stored = producer and role_of(producer) in KERNEL_ROLES and value not in results
        results.append(value if is_stored else rewriter.copy(value, value.type.packed()))
    return rewriter.graph(graph.inputs, results)


def _check_outputs(graph: Graph, inputs: Sequence[Any], outputs: Sequence[Array]) -> None:
    if len(outputs) != len(graph.outputs) or not outputs:
        raise MinifuserError(f"the graph has {len(graph.outputs)} outputs, but got {len(outputs)}")
    for number, (value, array) in enumerate(zip(graph.outputs, outputs, strict=True)):
        if not isinstance(array, np.ndarray) or not (array.flags.writeable and array.flags.aligned):
            raise MinifuserError(f"output {number} must be a writeable, aligned array")
        if (found := TensorType.of(array).brief()) != value.type.brief():
            raise MinifuserError(f"output {number} must be {value.type.brief()}, not {found}")
        if any(np.shares_memory(array, other) for other in (*inputs, *outputs[:number])):
            raise MinifuserError(f"output {number} shares memory with an input or another output")


def _as_one_group(graph: Graph, target: Target) -> Graph:
    nodes = [node for node in graph.nodes if role_of(node) in (*KERNEL_ROLES, Role.LIBRARY)]
    for node in nodes:
        if not has_kernel(node, target):
            raise MinifuserError(f"the graph cannot be one kernel: there is none for {node!r}")
    grouping = Grouping(graph)
    while len(groups := [g for g in grouping.in_order() if has_kernel(g.nodes[0], target)]) > 1:
        for candidate in (grouping.candidate(*pair) for pair in pairwise(groups)):
            if not (refusal := why_illegal(grouping, candidate, target, Options())):
                grouping.merge(candidate)
                break
        else:
            raise MinifuserError(f"the graph cannot be one kernel: {refusal and refusal.sentence}")
    return grouped_graph(grouping, nodes)


def _writing_to(group: Node, arrays: dict[Value, Array]) -> Node:
    """The same group, with outputs that have these arrays' strides."""
    new = {value: Value(value.name, TensorType.of(array)) for value, array in arrays.items()}
    subgraph = substituted(group.subgraph, new)
    return replace(group, outputs=subgraph.outputs, attributes=Attributes({"subgraph": subgraph}))
