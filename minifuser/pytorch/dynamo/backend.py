"""What `torch.compile(model, backend="minifuser")` calls, for each graph that Dynamo captures."""

from __future__ import annotations

import keyword
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import fx
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx.experimental.symbolic_shapes import free_symbols

from minifuser.errors import FallbackError, FallbackWarning, MinifuserError
from minifuser.frontend.fallbacks import Fallback
from minifuser.ops.emitter import Names
from minifuser.passes.options import Options
from minifuser.pytorch.dynamo.graphs import AtenGraph, name_in_table
from minifuser.pytorch.dynamo.limits import obstacle_in
from minifuser.pytorch.dynamo.sources import input_names, labels_in
from minifuser.pytorch.dynamo.tensors import as_array, as_tensor
from minifuser.pytorch.dynamo.views import ending_of
from minifuser.runtime.counters import count
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.opencl.devices import DeviceChoice
from minifuser.runtime.specializer import Mode

aten = torch.ops.aten
# PyTorch's core set keeps these whole, but written out they fuse.
_ALSO_DECOMPOSED = (
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten._native_batch_norm_legit_no_training,
    aten.native_group_norm,
    aten.lift_fresh_copy,
)
# And it writes these out as look-ups and scatters, which are slower than its own loops.
_KEPT_WHOLE = ("embedding_dense_backward", "upsample", "im2col", "col2im", "grid_sampler", "unfold")


def backend(
    module: fx.GraphModule, inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Any:
    """`options` are those of `jit`: "device", "strict" and "options"."""
    if unknown := set(options or ()) - {"device", "strict", "options"}:
        raise MinifuserError(f"the options are device, strict and options, not {min(unknown)!r}")
    return Backend(**options or {})(module, inputs)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own formulas, for only what the table lacks.

    Attention must stay whole, since its backward operator does. Written out, it would hand that the
    weights in place of their log-sum-exp, and the gradients would be silently wrong.
    """
    return {
        operator: formula
        for operator, formula in {
            **core_aten_decompositions(),
            **get_decompositions(_ALSO_DECOMPOSED),
        }.items()
        if not name_in_table(operator)
        and torch.Tag.nondeterministic_seeded not in operator.tags  # It would draw other numbers.
        and not any(word in operator.name() for word in _KEPT_WHOLE)
    }


class InputNames:
    """AOTAutograd calls its inputs `primals_1` and so on. These are the user's names for them."""

    def __init__(self, captured: fx.Graph) -> None:
        self._given = input_names(captured)
        self._known: dict[str, str] = {}

    def of(self, graph: fx.Graph) -> list[str]:
        """The forward graph comes first. What it saves has the same name in the backward one."""
        inputs = [node.name for node in graph.find_nodes(op="placeholder")]
        if not self._known and len(inputs) == len(self._given):  # Or else some were merged.
            self._known = {node.name: label for node, label in labels_in(graph).items()}
            self._known |= zip(inputs, self._given, strict=True)
        unique = Names(keyword.kwlist)
        return [unique.fresh(self._known.get(each, each)).replace(".", "_") for each in inputs]


@dataclass
class Backend:
    device: DeviceChoice = None
    strict: bool = False
    options: Options | None = None
    _has_warned: bool = False

    def __call__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        if obstacle := obstacle_in(module.graph, is_from_dynamo=True):
            return self.left_to_pytorch(module, obstacle)
        names = InputNames(module.graph)
        compiler = aot_autograd(
            inference_compiler=partial(self._compile, "graph", names),
            fw_compiler=partial(self._compile, "forward", names),
            bw_compiler=partial(self._compile, "backward", names),
            decompositions=decompositions(),
            partition_fn=min_cut_rematerialization_partition,
        )
        return compiler(module, inputs)

    def _compile(self, name: str, names: InputNames, module: fx.GraphModule, inputs: Any) -> Any:
        if obstacle := obstacle_in(module.graph):
            run = self.left_to_pytorch(module, obstacle)
        else:
            run = self.compiled(CompiledGraph(name, module, names.of(module.graph), self))

        def boxed(args: list[Any]) -> Any:
            return run(*args)

        boxed._boxed_call = True  # type: ignore[attr-defined]
        return boxed

    def compiled(self, graph: CompiledGraph) -> Callable[..., Any]:
        """What PyTorch calls for this graph. survey.py overrides it, to record the calls."""
        return graph

    def left_to_pytorch(self, module: fx.GraphModule, why: Fallback) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            results = module(*args)
            self.announce(why)
            return results

        return run

    def announce(self, why: Fallback) -> None:
        if self.strict:
            raise FallbackError(f"a graph cannot be compiled: {why}")
        count("fallbacks")
        if not self._has_warned:  # Once for a forward graph and its backward.
            self._has_warned = True
            message = f"a graph runs in PyTorch: {why.origin}: {why._sentences}"
            warnings.warn_explicit(message, FallbackWarning, why.origin.file, why.origin.line)


class CompiledGraph:
    """From tensors to tensors, with no copies."""

    def __init__(
        self, name: str, module: fx.GraphModule, names: list[str], backend: Backend
    ) -> None:
        self.module, self.backend, self.ending = module, backend, ending_of(module.graph)
        inputs = module.graph.find_nodes(op="placeholder")
        self._given = {node: at for at, node in enumerate(inputs)}
        computed = [node for node in self.ending.bases if node not in self._given]
        self._strides = [_fixed_strides(node.meta.get("val")) for node in computed]
        self.program = AtenGraph(name, module, names, computed)
        self.jitted = Jitted(self.program, backend.device, options=backend.options)
        self.jitted._mode = Mode.STRICT if backend.strict else Mode.GRAPH

    def __call__(self, *tensors: Any) -> Any:
        results, fallback, _ = self.jitted._attempt(tuple(map(as_array, tensors)), {})
        if fallback:
            results = self.module(*tensors)  # If the data is at fault, this raises PyTorch's error.
            if not fallback._is_choice:
                self.backend.announce(fallback)
            return results
        computed = map(_with_strides, results, self._strides)
        given = self._given
        bases = [tensors[given[x]] if x in given else next(computed) for x in self.ending.bases]
        return self.ending.finish(*bases)


def _fixed_strides(declared: Any) -> tuple[int, ...] | None:
    is_fixed = isinstance(declared, torch.Tensor) and not free_symbols(declared)
    return tuple(map(int, declared.stride())) if is_fixed else None


def _with_strides(item: Any, strides: tuple[int, ...] | None) -> Any:
    if not isinstance(item, np.ndarray):
        return item
    tensor = as_tensor(item)
    if strides is None or tensor.stride() == strides:
        return tensor
    # The stride of an axis of size 1 means nothing to NumPy, but PyTorch reads its format from it.
    if all(
        n == 1 or a == b for n, a, b in zip(tensor.shape, tensor.stride(), strides, strict=True)
    ):
        return tensor.as_strided_(tensor.shape, strides)
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)
