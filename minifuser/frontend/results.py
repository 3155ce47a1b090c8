"""Turn what the traced function returned into graph outputs, and a recipe to rebuild it from them.

The graph returns only whole new arrays. A view is made again on its real base, so that it shares
memory with just what it would in NumPy.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from minifuser.frontend.operands import as_tracer
from minifuser.frontend.python.objects import LocalObject
from minifuser.frontend.python.proxies import Proxy, behaviour_of, stored_on
from minifuser.frontend.python.sandbox import Sandbox
from minifuser.frontend.python.snapshot import fixed_value
from minifuser.frontend.python.trusted import is_plain_value_class
from minifuser.frontend.storage import LibraryView, Storage
from minifuser.frontend.trace import refuse
from minifuser.frontend.tracer import NumberTracer, Tracer
from minifuser.ir import Value
from minifuser.ops.interpreter import flatten_results
from minifuser.ops.table import lookup
from minifuser.ops.views import View


@dataclass(frozen=True, eq=False)
class Recipe:
    """One step of rebuilding: `how` says what to do with `detail` and the results of `parts`."""

    how: str
    detail: Any
    parts: tuple[Recipe, ...] = ()


Viewer = Callable[[View, Any], Any]


class _Call(NamedTuple):
    outputs: Sequence[Any]
    objects: Sequence[Any]
    view: Viewer


def rebuild(
    recipe: Recipe, outputs: Sequence[Any], objects: Sequence[Any], view: Viewer = View.of_array
) -> Any:
    """`objects` is the call's snapshot. What was returned twice comes back as one object."""
    if recipe.how == "output":
        return outputs[recipe.detail]
    return _made(recipe, {}, _Call(outputs, objects, view))


def _made(recipe: Recipe, made: dict[Recipe, Any], call: _Call) -> Any:
    if recipe not in made:
        made[recipe] = _follow(recipe, [_made(part, made, call) for part in recipe.parts], call)
    return made[recipe]


def _follow(recipe: Recipe, parts: list[Any], call: _Call) -> Any:
    match recipe.how, recipe.detail:
        case "output", index:
            return call.outputs[index]
        case "scalar", index:
            return call.outputs[index][()]
        case "given", slot:
            return call.objects[slot]
        case "views", views:
            array = parts[0]
            for view in views:
                array = call.view(view, array)
            return array
        case "library view", (function, arguments, index):
            return flatten_results(function(*parts, **arguments, read_only=False))[index]
        case "sequence", kind:
            return getattr(kind, "_make", kind)(parts)
        case "dict", (kind, keys):
            return kind(zip(keys, parts, strict=True))
        case "object", (kind, names):
            instance = kind.__new__(kind)
            for name, part in zip(names, parts, strict=True):
                object.__setattr__(instance, name, part)
            return instance
    return recipe.detail


class ResultCollector:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.outputs: list[Value] = []
        self._claimed: set[Value] = set()
        self._recipes: dict[int, tuple[Any, Recipe]] = {}
        self._given = {tracer.storage: slot for slot, tracer in sandbox.arrays.items()}

    def new_array(self, storage: Storage) -> int:
        """Make a storage's last value an output that shares memory with nothing else."""
        trace = self.sandbox.trace
        producer = trace.producers.get(storage.value)
        with trace.at(producer.origin if producer else None):
            return self._output(trace.owned(storage.value, storage.layout.packed(), self._claimed))

    def recipe(self, item: Any) -> Recipe:
        if id(item) not in self._recipes:
            # The item is kept alive too, so that its id stays its own.
            self._recipes[id(item)] = (item, self._recipe(item))
        return self._recipes[id(item)][1]

    def _recipe(self, item: Any) -> Recipe:
        kind: Any = type(item)
        if (slot := self.sandbox.slot_of(item)) is not None:
            return Recipe("given", slot)
        if kind is Storage:
            given = self._given.get(item)
            return (
                Recipe("output", self.new_array(item)) if given is None else Recipe("given", given)
            )
        if kind is NumberTracer:
            return Recipe("output", self._output(item.value))
        if issubclass(kind, Tracer) or kind is np.ndarray:
            return self._array(as_tracer(item))
        if fixed_value(item) is not None:
            return Recipe("literal", item)
        if kind in (tuple, list) or is_plain_value_class(kind):
            return Recipe("sequence", kind, tuple(map(self.recipe, item)))
        if kind in (dict, OrderedDict) and fixed_value(tuple(item)) is not None:
            return Recipe("dict", (kind, tuple(item)), tuple(map(self.recipe, item.values())))
        if kind is SimpleNamespace:
            return self._object(kind, vars(item))
        if issubclass(kind, Proxy) and isinstance(local := behaviour_of(item), LocalObject):
            return self._object(local.kind, stored_on(item))
        refuse(
            f"the function returns a {item.__class__.__name__}",
            "Return arrays and numbers, in tuples, lists or dicts",
        )

    def _object(self, kind: type, fields: dict[str, Any]) -> Recipe:
        return Recipe("object", (kind, tuple(fields)), tuple(map(self.recipe, fields.values())))

    def _array(self, tracer: Tracer) -> Recipe:
        if tracer.is_scalar:
            return Recipe("scalar", self._output(tracer.value))
        recipe = self.recipe(tracer.storage)
        for view in tracer.views:
            if isinstance(view, LibraryView):
                if tracer.storage.is_written:
                    view.check_repeatable()
                recipe = self._library_view(view, recipe)
            elif recipe.how == "views":
                recipe = Recipe("views", (*recipe.detail, view), recipe.parts)
            else:
                assert isinstance(view, View)
                recipe = Recipe("views", (view,), (recipe,))
        return recipe

    def _library_view(self, view: LibraryView, base: Recipe) -> Recipe:
        call = view.call
        if self.sandbox.trace.has_device_arrays:
            cause = f"the function returns a view that only {call.kind.unqualified} can make"
            refuse(f"{cause}, and its arrays are on a device", "Return a copy", call.origin)
        parts = [
            base if position == view.operand else Recipe("output", self._output(value))
            for position, value in enumerate(call.inputs)
        ]
        detail = (lookup(call.kind).numpy, call.attributes.as_dict(), view.result)
        return Recipe("library view", detail, tuple(parts))

    def _output(self, value: Value) -> int:
        self.outputs.append(value)
        return len(self.outputs) - 1
