"""The front door for TorchScript: `script` for source, `from_torchscript` for printed IR."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from minifuser.errors import ScriptError
from minifuser.ir import Attributes, Graph, Node, Value
from minifuser.ir.symbol import CALL_FUNCTION
from minifuser.pytorch.recognising import with_arrays
from minifuser.pytorch.torchscript.checking import check_graph
from minifuser.pytorch.torchscript.dump import read_dump
from minifuser.pytorch.torchscript.programs import PrintedGraph, ScriptFunction
from minifuser.pytorch.torchscript.source import read_script
from minifuser.runtime.jitted import Jitted


def script(source: str, /, **parameters: Any) -> ScriptModule:
    """Read TorchScript source: a module's `forward(self, ...)`, free functions, or both.

    Calling the result calls `forward`, or the only function, and every function is an attribute.
    They take NumPy arrays, compute what PyTorch would, and are compiled as `jit` compiles.
    `parameters` are what the script reads from `self`. They can be set as attributes too.
    """
    return script_module(source, None, with_arrays(parameters))


def from_torchscript(ir_text: str, /, **parameters: Any) -> Scripted:
    """Read what PyTorch prints for `fn.graph`. The result is called like `fn`, on NumPy arrays.

    For a module's graph, `parameters` are named as in its `state_dict`.
    """
    return printed_graph(ir_text, None, with_arrays(parameters))


def script_module(source: str, file: str | None, parameters: dict[str, Any]) -> ScriptModule:
    parsed = read_script(source, file)
    functions = {name: ScriptFunction(parsed, name, parameters) for name in parsed.functions}
    return ScriptModule(functions)


def printed_graph(text: str, file: str | None, parameters: dict[str, Any]) -> Scripted:
    graph = read_dump(text, file)
    check_graph(graph)
    return Scripted(PrintedGraph(graph, parameters))


class Scripted(Jitted):
    """One TorchScript program, jitted. Any attribute that is set on it is a parameter."""

    _program: ScriptFunction | PrintedGraph

    @cached_property
    def graph(self) -> Graph:
        """Without types nothing can be traced, so this is one call. `explain` has the rest."""
        program = self._program
        described = zip(program.__signature__.parameters, program.input_types, strict=True)
        inputs = tuple(
            Value(name, type if type and type.weak else None) for name, type in described
        )
        outputs = tuple(Value(str(number)) for number in range(program.result_count))
        attributes = Attributes({"function": program})
        return Graph(
            inputs, (Node(CALL_FUNCTION, inputs, outputs, attributes, program.origin),), outputs
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = with_arrays((args, kwargs))
        return super().__call__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._program.parameters:
            return self._program.parameters[name]
        raise AttributeError(f"the script has no function or parameter '{name}'")

    def __setattr__(self, name: str, item: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, item)
        else:
            self._program.parameters[name] = with_arrays(item)

    def __reduce__(self) -> Any:
        return Scripted, (self._program,)


class ScriptModule(Scripted):
    def __init__(self, functions: dict[str, ScriptFunction]) -> None:
        self._functions = {name: Scripted(function) for name, function in functions.items()}
        first, *others = functions.values()
        super().__init__(functions.get("forward") or (_Undecided(first) if others else first))

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("_functions", ()):
            return self._functions[name]
        return super().__getattr__(name)

    def __reduce__(self) -> Any:
        return ScriptModule, ({name: each._program for name, each in self._functions.items()},)


class _Undecided(ScriptFunction):
    """Stands for a script of several functions, none of which is `forward`."""

    def __init__(self, first: ScriptFunction) -> None:
        super().__init__(first.script, first.__name__, first.parameters)

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        names = ", ".join(self.script.functions)
        raise ScriptError(f"the script has no forward, so name one of its functions: {names}")
