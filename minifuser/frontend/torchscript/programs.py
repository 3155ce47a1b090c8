"""A function of a script, or a printed graph, as something that can be called and traced."""

from __future__ import annotations

import ast
import inspect
import keyword
import re
from collections.abc import Mapping
from typing import Any

from minifuser.frontend.python.interpreted import Interpreted
from minifuser.frontend.torchscript.dump import Block
from minifuser.frontend.torchscript.evaluation import Frame, signature_of
from minifuser.frontend.torchscript.instructions import Scope, printed_dtype
from minifuser.frontend.torchscript.running import Run, Self, as_argument, error_at
from minifuser.frontend.torchscript.source import FIELDS, PROPERTIES, Script
from minifuser.ir import TensorType
from minifuser.ops.emitter import Names

_NUMBERS = {"int": 0, "float": 0.0, "bool": False}


class ScriptFunction(Interpreted):
    def __init__(self, script: Script, name: str, parameters: dict[str, Any]) -> None:
        self.script, self.definition = script, script.functions[name]
        signature = signature_of(self.definition)
        super().__init__(name, signature, script.origin(self.definition), parameters)

    def run(self, parameters: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        return Frame(self.script, Run(), Self(parameters)).call(self.__name__, args, kwargs)

    @property
    def input_types(self) -> list[TensorType | None]:
        annotations = (repr(each.annotation) for each in self.__signature__.parameters.values())
        return [_type_of(each) for each in annotations]

    @property
    def result_count(self) -> int:
        last = self.definition.body[-1]
        is_tuple = isinstance(last, ast.Return) and isinstance(last.value, ast.Tuple)
        return len(last.value.elts) if is_tuple else 1  # type: ignore[attr-defined]

    @property
    def parameter_names(self) -> list[str]:
        """All that the script reads from `self`, in the order of the text."""
        nodes = [n for f in self.script.functions.values() for n in ast.walk(f)]
        inner = {n.func for n in nodes if isinstance(n, ast.Call)}
        read = [n for n in nodes if isinstance(n, ast.Attribute) and n not in inner]
        read = [n for n in read if n.attr not in (*PROPERTIES, *FIELDS, "training")]
        inner = {n.value for n in read}
        ordered = sorted(
            (n for n in read if n not in inner), key=lambda n: (n.lineno, n.col_offset)
        )
        paths = (ast.unparse(n) for n in ordered)
        return list(dict.fromkeys(path[5:] for path in paths if path.startswith("self.")))


class PrintedGraph(Interpreted):
    def __init__(self, graph: Block, parameters: dict[str, Any]) -> None:
        self.graph = graph
        self._has_self = bool(graph.inputs) and graph.inputs[0].type.startswith("__torch__.")
        self._inputs, names = graph.inputs[self._has_self :], Names(keyword.kwlist)
        stems = (re.sub(r"^(?=\d)", "_", re.sub(r"\.\d+$", "", x.name[1:])) for x in self._inputs)
        unique = Names()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        spelled = (unique.fresh(names.fresh(stem).replace(".", "_")) for stem in stems)
        signature = inspect.Signature(
            [inspect.Parameter(n.replace(".", "_"), kind) for n in spelled]
        )
        super().__init__("graph", signature, graph.origin, parameters)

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
        results = Scope(run).block(self.graph, arguments)
        return results[0] if len(results) == 1 else tuple(results)

    @property
    def input_types(self) -> list[TensorType | None]:
        return [_type_of(each.type) for each in self._inputs]

    @property
    def result_count(self) -> int:
        return len(self.graph.outputs)

    @property
    def parameter_names(self) -> list[str]:
        paths = {self.graph.inputs[0].name: ""} if self._has_self else {}
        leaves = []
        for node in self.graph.walk():
            if (
                node.kind == "prim::GetAttr"
                and node.inputs
                and node.inputs[0] in paths
                and node.outputs
            ):
                path = paths[node.inputs[0]] + node.attributes.removeprefix("name=").strip('"')
                paths[node.outputs[0].name] = f"{path}."
                if not node.outputs[0].type.startswith("__torch__.") and not path.endswith(
                    "training"
                ):
                    leaves.append(path)
        return list(dict.fromkeys(leaves))


def _type_of(text: str) -> TensorType | None:
    """Only a number, or a tensor that was printed with all its sizes, has one."""
    if text in _NUMBERS:
        return TensorType.of(_NUMBERS[text])
    found = re.match(
        r"\w+\(((?:\d{1,18}(?:, )?)*)(?:strides=\[((?:\d{1,18}(?:, )?)*)\]|\)|requires|device)",
        text,
    )
    if not found or (dtype := printed_dtype(text)) is None:
        return None
    shape, strides = ([*map(int, re.findall(r"\d+", part or ""))] for part in found.groups())
    return TensorType.make(dtype, shape, strides if len(strides) == len(shape) else None)
