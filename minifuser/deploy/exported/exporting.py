"""From a program and sample arguments to a `Function`."""

from __future__ import annotations

import inspect
import keyword
from typing import Any

import numpy as np

from minifuser.deploy.exported.forms import argument_form, literal_text, result_form
from minifuser.deploy.exported.function import Function, InputSpec, MemoryPlan, OutputSpec
from minifuser.deploy.exported.mfz import StoredProgram
from minifuser.deploy.samples import distinct_arrays, with_settings
from minifuser.errors import FileFormatError
from minifuser.frontend.python.snapshot import Snapshot
from minifuser.ir.memory import is_device_array
from minifuser.runtime.jitted import Jitted
from minifuser.runtime.opencl.device_arrays import host_copy
from minifuser.runtime.opencl.kernel_cache import register_fusion


def export(program: Any, /, *args: Any, **kwargs: Any) -> Function:
    """Fix a program for arguments of these dtypes and shapes, so that it can be saved.

    The result is called like the program. The arrays that the program captured are copied, and
    become its parameters. Nothing is run, and no argument changes.
    """
    source = with_settings(program)
    try:
        return _exported(source, *_in_order(source, *distinct_arrays((args, kwargs))))
    except FileFormatError as error:
        raise FileFormatError(f"cannot export {source.__name__}: {error}") from None


def _in_order(source: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """By position as far as possible, so that it matters not how the samples were passed."""
    try:
        signature = inspect.signature(source._program) if callable(source._program) else None
        bound = signature and signature.bind(*args, **kwargs)
    except (TypeError, ValueError):  # Tracing will say what is wrong, if anything is.
        bound = None
    return (bound.args, bound.kwargs) if bound else (args, kwargs)


def _exported(source: Jitted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Function:
    entry, objects = source._specialised(args, kwargs)
    if entry.program is None:
        raise FileFormatError(f"it cannot be compiled: {entry.compilation.fallback}")
    program, graph = entry.program, entry.program.graph
    for node in graph.nodes:
        if node.kind.namespace == "user":
            raise FileFormatError(
                f"{node.origin}: a file cannot hold the library_call {node.kind.unqualified}"
            )

    arguments = Snapshot()
    _, *structures = arguments.add((source.__wrapped__, *args, *kwargs.values()))[3]
    positions = {slot: at for at, slot in enumerate(program.input_slots)}
    given = {slot: at for slot, at in positions.items() if slot < len(arguments.objects)}
    if not program.updates.keys() <= given.keys():
        raise FileFormatError("it changes an array that it captured. Pass that as an argument")

    names = [*source._argument_names(args), *kwargs]
    calling = {
        "arguments": [
            {
                "name": name if name.isidentifier() and not keyword.iskeyword(name) else f"_{at}",
                "keyword_only": at >= len(args),
                "form": argument_form(structure, objects, given),
            }
            for at, (name, structure) in enumerate(zip(names, structures, strict=True))
        ],
        "fixed": [
            {"input": given[slot], "value": literal_text(np.asarray(objects[slot]).item())}
            for slot in sorted({*entry.guards.pinned, *entry.guards.shared_slots})
            if slot in given
        ],
        "updates": [{"input": given[slot], "output": at} for slot, at in program.updates.items()],
        "result": result_form(program.result, positions, {}),
    }
    captured = (objects[slot] for slot in program.input_slots[len(given) :])
    working_bytes = entry.compilation._memory.bytes
    return Function(
        source.__name__,
        f"graph:{register_fusion(graph)}",
        [InputSpec(value.type.shape, value.type.dtype) for value in graph.inputs[: len(given)]],
        [OutputSpec(value.type.shape, value.type.dtype) for value in graph.outputs],
        [host_copy(each) if is_device_array(each) else each for each in captured],
        MemoryPlan([working_bytes] if working_bytes else []),
        _program=StoredProgram(str(graph), calling),
    )
