"""A function of a script, or a printed graph, as something that can be called and traced."""

from __future__ import annotations

import ast
import inspect
import keyword
import re
from collections.abc import Iterator, Mapping
from typing import Any

from minifuser.frontend.python.interpreted import Interpreted
from minifuser.ir import TensorType
from minifuser.pytorch.aten.scalars import not_too_large
from minifuser.pytorch.torchscript.dump import Block, Declared
from minifuser.pytorch.torchscript.evaluation import Frame
from minifuser.pytorch.torchscript.instructions import Scope
from minifuser.pytorch.torchscript.literals import attribute, printed_dtype, printed_type
from minifuser.pytorch.torchscript.running import Run, Self, as_argument, error_at
from minifuser.pytorch.torchscript.signatures import signature_of
from minifuser.pytorch.torchscript.source import FIELDS, PROPERTIES, Script


class ScriptFunction(Interpreted):
    def __init__(self, script: Script, name: str, parameters: dict[str, Any]) -> None:
        self.script, self.definition = script, script.functions[name]
        signature = signature_of(self.definition)
        super().__init__(name, signature, script.origin(self.definition), parameters)

    def run(self, parameters: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        run = Run()
        with run.at(self.origin):
            frame = Frame(self.script, run, Self(parameters))
            return not_too_large(frame.call(self.__name__, args, kwargs))

    @property
    def input_types(self) -> list[TensorType | None]:
        annotations = (repr(each.annotation) for each in self.__signature__.parameters.values())
        return [printed_type(each) for each in annotations]

    @property
    def result_count(self) -> int:
        match self.definition.body[-1]:
            case ast.Return(ast.Tuple(results)):
                return len(results)
        return 1

    @property
    def parameter_names(self) -> list[str]:
        """All that the script reads from `self`, in the order of the text."""
        functions = self.script.functions.values()
        paths = (path for function in functions for path in _read_from_self(function))
        return [path for path in dict.fromkeys(paths) if path != "training"]


def _read_from_self(node: ast.AST) -> Iterator[str]:
    """`fc.weight` for `self.fc.weight.T`, and for `self.fc.weight.t()`."""
    parts = list(ast.iter_child_nodes(node))
    match node:
        case ast.Call(ast.Attribute(owner)):
            parts[0] = owner
        case ast.Attribute(attr=name) if name not in (*PROPERTIES, *FIELDS):
            if found := re.fullmatch(r"self\.([\w.]+)", ast.unparse(node)):
                yield found[1]
                return
    for part in parts:
        yield from _read_from_self(part)


class PrintedGraph(Interpreted):
    def __init__(self, graph: Block, parameters: dict[str, Any]) -> None:
        self.graph = graph
        self._has_self = bool(graph.inputs) and graph.inputs[0].is_module
        self._inputs = graph.inputs[self._has_self :]
        super().__init__("graph", _signature_for(self._inputs), graph.origin, parameters)

    def run(self, parameters: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            given = self.__signature__.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise error_at(self.origin, f"the graph takes {self.__signature__}: {error}") from None
        arguments: list[Any] = [Self(parameters)] * self._has_self
        run = Run()
        with run.at(self.origin):
            for (name, item), (_, type) in zip(given.items(), self._inputs, strict=True):
                annotation = "Tensor" if printed_dtype(type) else type
                arguments.append(as_argument(item, annotation, name, self.origin))
            results = not_too_large(Scope(run).block(self.graph, arguments))
        return results[0] if len(results) == 1 else tuple(results)

    @property
    def input_types(self) -> list[TensorType | None]:
        return [printed_type(each.type) for each in self._inputs]

    @property
    def result_count(self) -> int:
        return len(self.graph.outputs)

    @property
    def parameter_names(self) -> list[str]:
        modules = {self.graph.inputs[0].name: ""} if self._has_self else {}
        paths = []
        for node in self.graph.walk():
            if node.kind == "prim::GetAttr" and node.inputs[0] in modules:
                name = attribute(node, "name")
                path = modules[node.inputs[0]] + name
                if node.outputs[0].is_module:
                    modules[node.outputs[0].name] = f"{path}."
                elif name != "training":
                    paths.append(path)
        return list(dict.fromkeys(paths))


def _signature_for(inputs: list[Declared]) -> inspect.Signature:
    """`%x.1` is passed as `x`, and `%0` as `_0`."""
    names: dict[str, None] = {}
    for position, declared in enumerate(inputs):
        name = declared.stem.replace(".", "_")
        name = name if name.isidentifier() and not keyword.iskeyword(name) else f"_{position}"
        while name in names:
            name += f"_{position}"
        names[name] = None
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in names])
