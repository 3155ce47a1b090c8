"""Call an exported graph as its program was called.

To the rest of minifuser this is one more program to trace. Tracing it replays the graph on the
arguments' types, so any strides, device or schedule get their own kernels from the one compiler.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from minifuser.deploy.exported.forms import literal_from, literal_text, recipe_for
from minifuser.deploy.exported.mfz import StoredProgram
from minifuser.errors import FileFormatError, MinifuserError
from minifuser.frontend.python.interpreted import Interpreted
from minifuser.frontend.results import Recipe, rebuild
from minifuser.frontend.trace import current_trace, is_tracing
from minifuser.frontend.tracer import NumberTracer, StandIn, Tracer
from minifuser.ir import Graph, Origin, TensorType, Value
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ir.types import Array
from minifuser.ops.interpreter import interpret
from minifuser.ops.lint import parse
from minifuser.ops.promotion import Operand
from minifuser.ops.specialize import as_value, replay_node
from minifuser.ops.views import View


def check_input(item: Any, type: TensorType, name: str) -> None:
    is_array = isinstance(item, np.ndarray | np.generic)
    if type.weak:
        fits = isinstance(item, int | float if type.dtype.kind == "f" else int)
    else:
        fits = is_array and (item.dtype, item.shape) == (type.dtype, type.shape)
    if not fits:
        found = item.__class__.__name__
        if is_array:
            found = TensorType.make(item.dtype, item.shape).brief()
        raise MinifuserError(f"{name} must be {type.brief()}, but is {found}")


class ExportedProgram(Interpreted):
    """The graph's inputs are the function's, and then its parameters."""

    def __init__(
        self,
        name: str,
        stored: StoredProgram,
        inputs: Sequence[TensorType],
        outputs: Sequence[TensorType],
        parameters: Sequence[Array],
    ) -> None:
        self.graph = graph = parse(stored.graph)
        _check_against(graph, [*inputs, *map(TensorType.of, parameters)], outputs)
        self._inputs, calling = graph.inputs[: len(inputs)], stored.calling
        try:
            self._forms = {
                e["name"]: recipe_for(e["form"], len(inputs), 0, {}) for e in calling["arguments"]
            }
            self._result = recipe_for(calling["result"], len(graph.inputs), len(graph.outputs), {})
            self._fixed = {
                self._inputs[int(e["input"])]: literal_from(e["value"]) for e in calling["fixed"]
            }
            self._updates = {
                self._inputs[int(e["input"])]: graph.outputs[int(e["output"])]
                for e in calling["updates"]
            }
            _type_made_by(self._result, graph)
            if any(
                old.type.brief() != new.type.brief() or old.type.weak
                for old, new in self._updates.items()
            ):
                raise ValueError("an update does not fit its input")
            signature = inspect.Signature([*map(_parameter, calling["arguments"])])
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise FileFormatError(
                f"its way of calling the graph makes no sense ({error!r})"
            ) from None
        captured = zip(graph.inputs[len(inputs) :], parameters, strict=True)
        named = {
            value.name: array.item() if value.type.weak else array for value, array in captured
        }
        origin = next((node.origin for node in graph.nodes if node.origin), Origin(name, 1))
        super().__init__(name, signature, origin, named)

    def flattened(self) -> ExportedProgram:
        """The same, but it takes the graph's inputs in a row, and only returns its outputs."""
        flat = copy.copy(self)
        flat._forms = {f"input_{at}": Recipe("given", at) for at in range(len(self._inputs))}
        flat.__signature__ = inspect.Signature([_parameter({"name": name}) for name in flat._forms])
        outputs = (Recipe("output", at) for at in range(len(self.graph.outputs)))
        flat._result, flat._updates = Recipe("sequence", list, tuple(outputs)), {}
        return flat

    def made_up_arguments(self, make: Callable[[TensorType], Any]) -> list[Any]:
        inputs = [self._fixed[v] if v in self._fixed else make(v.type) for v in self._inputs]
        return [rebuild(form, [], inputs) for form in self._forms.values()]

    @property
    def parameter_names(self) -> list[str]:
        return []  # It brings its own.

    def run(self, parameters: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            arguments = self.__signature__.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise MinifuserError(f"{self.__name__} takes {self.__signature__}: {error}") from None
        given: dict[Value, Any] = {}
        for name, form in self._forms.items():
            self._match(form, arguments[name], name, given)
        if missing := [str(value) for value in self._inputs if value not in given]:
            raise FileFormatError(f"no argument of {self.__name__} gives its input {missing[0]}")
        inputs = [given[v] if v in given else parameters[v.name] for v in self.graph.inputs]

        outputs = (
            _replayed(self.graph, inputs) if is_tracing() else _interpreted(self.graph, inputs)
        )
        result = rebuild(self._result, outputs, inputs)
        for old, new in self._updates.items():
            given[old][...] = outputs[self.graph.outputs.index(new)]
        return result

    def _match(self, form: Recipe, item: Any, name: str, given: dict[Value, Any]) -> None:
        """Take an argument apart into inputs of the graph."""
        label = f"the argument {name} of {self.__name__}"
        if form.how == "given":
            value = self._inputs[form.detail]
            check_input(item, value.type, label)
            if value in self._fixed:
                _check_same(item, self._fixed[value], label)
            given[value] = (
                item * 1.0 if value.type.brief() == "float" and isinstance(item, int) else item
            )
        elif form.how == "literal":
            _check_same(item, form.detail, label)
        else:
            is_dict = form.how == "dict"
            keys = form.detail[1] if is_dict else range(len(form.parts))
            is_container = isinstance(item, dict if is_dict else list | tuple)
            if not is_container or set(item if is_dict else range(len(item))) != set(keys):
                wanted = (
                    f"a dict with the keys {list(keys)}" if is_dict else f"a list of {len(keys)}"
                )
                raise MinifuserError(f"{label} must be {wanted}")
            for key, part in zip(keys, form.parts, strict=False):
                self._match(part, item[key], f"{name}[{key!r}]", given)


def _parameter(argument: Mapping[str, Any]) -> inspect.Parameter:
    kinds = inspect.Parameter
    kind = kinds.KEYWORD_ONLY if argument.get("keyword_only") else kinds.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(argument["name"], kind)


def _check_same(item: Any, exported: Any, label: str) -> None:
    """The graph holds only for the value that the program saw, if Python itself used it."""
    if isinstance(exported, ModuleType):
        wanted, found = exported.__name__, getattr(item, "__name__", item.__class__.__name__)
    else:
        real = item.pinned("a fixed argument") if isinstance(item, StandIn) else item
        wanted = literal_text(exported)
        found = literal_text(real.item() if isinstance(real, np.generic) else real)
    if found != wanted:
        raise MinifuserError(f"{label} was fixed as {wanted} when it was exported, but is {found}")


def _check_against(
    graph: Graph, inputs: Sequence[TensorType], outputs: Sequence[TensorType]
) -> None:
    if not all(value.known_type for value in (*graph.inputs, *graph.producers)):
        raise FileFormatError("its graph has a value with no type")
    if any(node.kind is FUSION_GROUP for node in graph.nodes):
        raise FileFormatError("its graph is already fused")
    for side, values, types in (
        ("inputs", graph.inputs, inputs),
        ("outputs", graph.outputs, outputs),
    ):
        declared, listed = (
            [(t.dtype, t.shape) for t in each] for each in ([v.type for v in values], types)
        )
        if declared != listed:
            raise FileFormatError(f"the manifest disagrees with the graph about its {side}")


def _type_made_by(recipe: Recipe, graph: Graph) -> TensorType | None:
    """That of the array, if it makes one. Raises ValueError for a view that does not fit."""
    parts = [_type_made_by(part, graph) for part in recipe.parts]
    if recipe.how == "views":
        if parts[0] is None:
            raise ValueError("it takes a view of what is no array")
        view: View = recipe.detail[0]
        return view.type_from(parts[0])
    if recipe.how not in ("given", "output", "scalar"):
        return None
    type: TensorType = (graph.inputs if recipe.how == "given" else graph.outputs)[
        recipe.detail
    ].type
    if recipe.how == "scalar" and (type.weak or type.rank):
        raise ValueError(f"it takes a {type.brief()} for a scalar")
    return None if type.weak else type


def _interpreted(graph: Graph, inputs: list[Any]) -> list[Any]:
    results = interpret(graph, *inputs)
    listed = [results] if len(graph.outputs) == 1 else results
    return [np.copy(each) if isinstance(each, np.ndarray) else each for each in listed]


def _replayed(graph: Graph, inputs: list[Any]) -> list[Any]:
    trace = current_trace()
    new: dict[Value, Operand] = {
        value: item.value if isinstance(item, StandIn) else _constant(item)
        for value, item in zip(graph.inputs, inputs, strict=True)
    }
    for node in graph.nodes:
        with trace.at(node.origin):
            results = replay_node(trace, node, [new[value] for value in node.inputs])
        new.update(zip(node.outputs, results, strict=True))
        for old, result in zip(node.outputs, results, strict=True):
            if isinstance(result, Value) and result in trace.producers:
                trace.debug_names[result] = old.name
    outputs = (as_value(trace, new[value]) for value in graph.outputs)
    return [NumberTracer(value) if value.type.weak else Tracer.new(value) for value in outputs]


def _constant(item: Any) -> Operand:
    """Inside a jitted function, an argument may be a literal."""
    return current_trace().constant(item) if isinstance(item, np.ndarray | np.generic) else item
