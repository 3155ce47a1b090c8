"""Find the graphs of a model, for `explain`. Only a run shows where Dynamo breaks them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import fx
from torch._dynamo.exc import TorchRuntimeError
from torch.utils._pytree import tree_map_only

from minifuser.compile import Compilation
from minifuser.frontend.fallbacks import Fallback
from minifuser.frontend.program import definition_of
from minifuser.ir import Origin
from minifuser.pytorch.dynamo.backend import Backend, CompiledGraph
from minifuser.pytorch.dynamo.sources import origin_of
from minifuser.pytorch.dynamo.tensors import as_array
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.survey import RegionCall, Survey


@dataclass
class _Recorder(Backend):
    """It lets PyTorch run each graph, and notes the graph's first arguments."""

    calls: dict[CompiledGraph, RegionCall] = field(default_factory=dict)
    breaks: list[Fallback] = field(default_factory=list)

    def __call__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        reason: Any = getattr(module, "compile_subgraph_reason", None)
        if reason and reason.graph_break and reason.user_stack:
            frame, words = reason.user_stack[-1], reason.reason.splitlines()[0].rstrip(".")
            words = "a branch on a tensor's values" if "generic_jump" in words else words
            origin = Origin(frame.filename, frame.lineno)
            self.breaks.append(Fallback(origin, f"Dynamo breaks the graph here: {words}"))
        return super().__call__(module, inputs)

    def compiled(self, graph: CompiledGraph) -> Callable[..., Any]:
        def run(*tensors: Any) -> Any:
            self.calls.setdefault(graph, RegionCall(graph.jitted, (*map(as_array, tensors),)))
            return graph.module(*tensors)

        graph.program.is_repeatable = True
        return run

    def announce(self, why: Fallback) -> None:
        self.breaks.append(why)


def survey_model(jitted: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Survey:
    """`jitted` holds a module or a function of tensors, with a device and options."""
    model = getattr(jitted.__wrapped__, "_orig_mod", jitted.__wrapped__)
    recorder = _Recorder(jitted._device, options=jitted._options)
    args, kwargs = tree_map_only(torch.Tensor, _copy, (args, kwargs))
    with _left_as_it_was(model):
        try:
            torch.compile(model, backend=recorder, dynamic=False)(*args, **kwargs)
        except TorchRuntimeError:
            model(*args, **kwargs)  # For a wrong shape, PyTorch's own error is far shorter.
            raise

    regions, calls = [], []
    for graph, call in recorder.calls.items():
        compilation = call.jitted._specialised(call.args, {})[0].compilation
        origins = {origin_of(node) for node in graph.module.graph.nodes}
        lines = sorted(filter(None, origins), key=lambda each: (each.file, each.line))
        if compilation.fallback:
            recorder.breaks.append(compilation.fallback)
        else:
            name = f"{jitted.__name__}{', backward' * (compilation.name == 'backward')}"
            regions.append(replace(compilation, name=name, lines=(*lines,)))
            calls.append(call)
    return Survey(_whole(jitted, regions, [*dict.fromkeys(recorder.breaks)]), [*calls])


def _whole(jitted: Jitted, regions: list[Compilation], breaks: list[Fallback]) -> Compilation:
    if len(regions) == 1 and not breaks:
        return regions[0]
    cause = "it has several graphs" if regions else "Dynamo found no graph in it"
    start = definition_of(getattr(jitted.__wrapped__, "forward", jitted.__wrapped__))
    return Compilation(
        jitted.__name__,
        kernels=tuple(kernel for region in regions for kernel in region.kernels),
        schedule=regions[0].schedule if regions else "",
        fallback=breaks[0] if breaks else Fallback(start, cause),
        regions=(*regions,),
        breaks=tuple(Compilation(str(x.origin), fallback=x, lines=(x.origin,)) for x in breaks),
    )


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


@contextmanager
def _left_as_it_was(model: Any) -> Iterator[None]:
    """A module is shown as it runs in inference, and keeps its running statistics."""
    is_module = isinstance(model, torch.nn.Module)
    buffers = [(each, each.clone()) for each in model.buffers()] if is_module else []
    # Dynamo compiles a function only so many times, so ours must not count against the user's.
    torch.compiler.reset()
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad() if is_module else nullcontext():
            yield
    finally:
        torch.compiler.reset()
        for buffer, before in buffers:
            buffer.data.copy_(before)
