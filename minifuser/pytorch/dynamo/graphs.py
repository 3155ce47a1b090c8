"""A graph of ATen operators, as a program that can be traced: each node goes through the table."""

from __future__ import annotations

import inspect
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from types import NoneType
from typing import Any

import numpy as np
import torch
from torch import fx
from torch._ops import OpOverload

from minifuser.frontend.operands import as_tracer
from minifuser.frontend.python.interpreted import Interpreted
from minifuser.frontend.storage import Storage
from minifuser.frontend.trace import Untraceable, current_trace, is_tracing
from minifuser.frontend.tracer import Tracer
from minifuser.ir import TensorType
from minifuser.pytorch.aten.table import ON_TENSORS, compute
from minifuser.pytorch.aten.tensors import DTYPE_CODES, is_tensor
from minifuser.pytorch.dynamo.library import Operator, call_in_pytorch, in_axis_order, operator_of
from minifuser.pytorch.dynamo.limits import first_line
from minifuser.pytorch.dynamo.sources import labels_in, origin_of
from minifuser.pytorch.dynamo.tensors import SYMBOLIC, Sizes, as_array
from minifuser.pytorch.torchscript.running import name_value

# These overloads are not the table's entry of their name: `x.view(torch.int32)` is no reshape.
_OTHER_OPERATORS = {"aten.view.dtype", "aten.repeat_interleave.Tensor"}
_ALREADY_CHECKED = {"aten._assert_tensor_metadata.default"}  # While PyTorch traced the graph.


def name_in_table(target: Any) -> str | None:
    """`add` for `aten.add.Tensor`. Every overload has the one entry."""
    if not isinstance(target, OpOverload) or target.namespace != "aten" or is_random(target):
        return None
    name = target.overloadpacket.__name__
    return name if name in ON_TENSORS and str(target) not in _OTHER_OPERATORS else None


def is_random(target: OpOverload) -> bool:
    """Attention has the tag because it may have dropout, which the table then turns down."""
    return torch.Tag.nondeterministic_seeded in target.tags and "attention" not in str(target)


class AtenGraph(Interpreted):
    """It returns each of `results`, in the layout that PyTorch expects of it."""

    def __init__(
        self, name: str, module: fx.GraphModule, names: Sequence[str], results: Sequence[fx.Node]
    ) -> None:
        self.module, self.results = module, results
        self.inputs = module.graph.find_nodes(op="placeholder")
        self.labels = labels_in(module.graph)
        self.is_repeatable = False  # Whether random operators draw the same on each run.
        parameters = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY) for each in names]
        super().__init__(name, inspect.Signature(parameters), first_line(module.graph), {})

    def run(self, parameters: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        run = _Run(self, args)
        # A trace may run a part of the graph, to learn the type of a call of NumPy's.
        with torch.random.fork_rng(devices=[], enabled=is_tracing()):
            for node in self.module.graph.nodes:
                if node.op in ("call_function", "get_attr"):
                    run.step(node)
        return [*map(run.result, self.results)]


class _Run:
    def __init__(self, graph: AtenGraph, args: Sequence[Any]) -> None:
        self.graph, self.token = graph, None
        self.sizes = Sizes((node.meta.get("val") for node in graph.inputs), args)
        self.values = {
            node: self.sizes.number(declared) if isinstance(declared, SYMBOLIC) else given
            for node, given in zip(graph.inputs, args, strict=True)
            for declared in [node.meta.get("val")]
        }

    def step(self, node: fx.Node) -> None:
        origin = origin_of(node) or self.graph.origin
        with current_trace().at(origin) if is_tracing() else nullcontext():
            self.values[node] = self._value(node)
        if label := self.graph.labels.get(node):
            name_value(self.values[node], label)

    def result(self, node: fx.Node) -> Any:
        value = self.values[node]
        if not (is_tensor(value) and is_tracing()):
            return value
        layout = self.sizes.type_of(node.meta["val"]).packed()  # Its kernel will store it so.
        return Tracer(Storage(as_tracer(value).value, layout), (), layout, is_scalar=False)

    def _value(self, node: fx.Node) -> Any:
        target: Any = node.target
        if node.op == "get_attr":
            return np.array(as_array(operator.attrgetter(target)(self.graph.module)))
        if isinstance(node.meta.get("val"), SYMBOLIC):
            return self.sizes.number(node.meta["val"])
        args, kwargs = fx.map_arg((node.args, node.kwargs), self.values.__getitem__)
        if not isinstance(operator_of(node), OpOverload):
            return target(*args, **kwargs)  # One of several results, or arithmetic on sizes.
        if str(target) in _ALREADY_CHECKED:
            return None
        name = name_in_table(target)
        result = self._by_table(node, name, args, kwargs) if name else None
        return self._in_pytorch(node) if result is None else result

    def _by_table(self, node: fx.Node, name: str, args: Any, kwargs: Any) -> Any:
        """None if the table turns these arguments down, or its result has not PyTorch's type."""
        args, kwargs = _for_table(args), {key: _for_table(each) for key, each in kwargs.items()}
        try:
            result = compute(name, *args, **kwargs)
        except (Exception, Untraceable):
            if is_tracing():  # The trace has noted it, and would give up at its end.
                current_trace().error = current_trace().fallback = None
            return None
        wanted, types = self._results_used(node)
        found = [result] if wanted is None else [result[at] for at in wanted]
        fits = [(x.shape, x.dtype) for x in found] == [(t.shape, t.dtype) for t in types]
        return result if fits else None

    def _in_pytorch(self, node: fx.Node) -> Any:
        inputs = node.all_input_nodes
        tensors = [each for each in inputs if is_tensor(self.values[each])]
        others = {each: self.values[each] for each in inputs if each not in tensors}
        operands = [
            in_axis_order(self.values[each], self.sizes.type_of(each.meta["val"]))
            for each in tensors
        ]
        draws = torch.Tag.nondeterministic_seeded in operator_of(node).tags
        operands += [self.token] * (draws and self.token is not None)
        seed = len(self.values) if draws and self.graph.is_repeatable else None
        wanted, types = self._results_used(node)
        call = Operator(node, tensors, others, wanted, seed)
        *results, token = call_in_pytorch(call, operands, types)
        self.token = token if draws else self.token
        return (
            results[0]
            if wanted is None
            else defaultdict(NoneType, zip(wanted, results, strict=True))
        )

    def _results_used(self, node: fx.Node) -> tuple[list[int] | None, list[TensorType]]:
        """Their places, if it has several, and their types."""
        declared: Any = node.meta.get("val")
        if isinstance(declared, torch.Tensor):
            return None, [self.sizes.type_of(declared)]
        places: Any = {user.args[1] for user in node.users if user.target is operator.getitem}
        wanted = [at for at in sorted(places) if declared[at] is not None]
        return wanted, [self.sizes.type_of(declared[at]) for at in wanted]


def _for_table(item: Any) -> Any:
    """The table has a dtype as a number, and ignores devices and layouts."""
    if isinstance(item, list | tuple):
        return [*map(_for_table, item)]
    if isinstance(item, torch.dtype):
        return DTYPE_CODES.get(str(item).removeprefix("torch."), -1)
    return None if isinstance(item, torch.device | torch.layout | torch.memory_format) else item
