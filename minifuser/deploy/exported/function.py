"""A function whose inputs, outputs, parameters and scratch memory are all fixed beforehand."""

from __future__ import annotations

import io
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minifuser.deploy.exported import mfz
from minifuser.deploy.exported.registry import find_kernel, run_kernel
from minifuser.deploy.exported.replay import ExportedProgram, check_input
from minifuser.errors import FileFormatError, MinifuserError
from minifuser.files import FilePath, write_whole
from minifuser.frontend.python.objects import Inlined
from minifuser.ir import TensorType
from minifuser.ir.types import DTYPE_NAMES, DTYPES, Array, DType, Shape
from minifuser.memory.workspace import Workspace
from minifuser.runtime.jitted import HoldsJitted, Jitted


@dataclass(frozen=True, init=False)
class _Spec:
    sizes: Shape
    dtype: DType

    def __init__(self, sizes: Sequence[int], dtype: DTypeLike = np.float32) -> None:
        vars(self).update(sizes=_counts(sizes, "sizes"), dtype=_supported(dtype))

    @property
    def _type(self) -> TensorType:
        return TensorType.make(self.dtype, self.sizes)


class InputSpec(_Spec):
    """The sizes and the dtype that an input must have."""


class OutputSpec(_Spec):
    """The sizes and the dtype of an output."""


@dataclass(frozen=True)
class MemoryPlan:
    """The sizes of a function's scratch buffers, in bytes."""

    buffer_sizes: Sequence[int] = ()

    def __post_init__(self) -> None:
        vars(self).update(buffer_sizes=_counts(self.buffer_sizes, "scratch sizes"))


@dataclass(frozen=True, eq=False, repr=False)
class Function(Inlined, HoldsJitted):
    """Either a registered kernel with what it needs, or a program from `export` or `load`."""

    name: str
    kernel_id: str
    input_specs: Sequence[InputSpec]
    output_specs: Sequence[OutputSpec] = ()
    parameters: Sequence[Array] = ()
    memory_plan: MemoryPlan = field(default_factory=MemoryPlan)
    _program: mfz.StoredProgram | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        expected = [(self.name, str), (self.kernel_id, str), (self.memory_plan, MemoryPlan)]
        expected += [(spec, InputSpec) for spec in self.input_specs]
        for item, kind in [*expected, *((spec, OutputSpec) for spec in self.output_specs)]:
            if not isinstance(item, kind):
                raise MinifuserError(f"expected {kind.__name__}, not {type(item).__name__}")
        vars(self).update(
            input_specs=tuple(self.input_specs),
            output_specs=tuple(self.output_specs),
            parameters=tuple(map(_frozen, self.parameters)),
        )

    def run(self, *inputs: Any) -> list[Array]:
        """Take the inputs, one by one or as a list, and return a list of new outputs."""
        if len(inputs) == 1 and isinstance(inputs[0], list | tuple):
            inputs = tuple(inputs[0])
        kernel = None if self._program else find_kernel(self.kernel_id)
        if len(inputs) != len(self.input_specs):
            raise MinifuserError(
                f"{self.name} takes {len(self.input_specs)} input(s), but got {len(inputs)}"
            )
        if kernel is None:
            return [np.asarray(each) for each in self._flat(*inputs)]
        for number, (item, spec) in enumerate(zip(inputs, self.input_specs, strict=True)):
            check_input(item, spec._type, f"input {number} of {self.name}")
        outputs = [np.zeros(spec.sizes, spec.dtype) for spec in self.output_specs]
        scratch = [np.zeros(size, np.uint8) for size in self.memory_plan.buffer_sizes]
        run_kernel(kernel, [*map(_contiguous, inputs)], outputs, [*self.parameters, *scratch])
        return outputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """An exported function is called like its program. Another gives its output, or a tuple."""
        if self._program:
            return self._jitted(*args, **kwargs)
        outputs = self.run(args, **kwargs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def save(self, path: FilePath) -> None:
        """Write a .mfz file. If that fails, whatever was there stays whole."""
        write_whole(path, self.serialize())

    def serialize(self) -> bytes:
        """What `save` writes."""
        fields = {
            "name": self.name,
            "kernel_id": self.kernel_id,
            "inputs": [mfz.described(spec._type) for spec in self.input_specs],
            "outputs": [mfz.described(spec._type) for spec in self.output_specs],
            "buffer_sizes": list(self.memory_plan.buffer_sizes),
        }
        return mfz.pack(mfz.Contents(fields, self.parameters, self._program))

    @staticmethod
    def deserialize(data: bytes) -> Function:
        return _restored(io.BytesIO(data), "the data")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self.serialize() == other.serialize()

    def __hash__(self) -> int:
        return hash((self.name, self.kernel_id))

    def __reduce__(self) -> Any:
        return Function.deserialize, (self.serialize(),)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(spec._type.brief() for spec in specs)
            for specs in (self.input_specs, self.output_specs)
        )
        return f"<Function {self.name}({inputs}) -> ({outputs})>"

    @cached_property
    def _exported(self) -> ExportedProgram:
        if self._program is None:
            raise MinifuserError(f"{self.name} has a hand-written kernel, and no graph to compile")
        inputs, outputs = (
            [s._type for s in side] for side in (self.input_specs, self.output_specs)
        )
        return ExportedProgram(self.name, self._program, inputs, outputs, self.parameters)

    @cached_property
    def _jitted(self) -> Jitted:
        jitted = Jitted(self._exported)
        jitted._workspace = Workspace()
        return jitted

    @cached_property
    def _flat(self) -> Jitted:
        return Jitted(self._exported.flattened())

    @property
    def __wrapped__(self) -> Any:
        """What a trace that meets it goes into. A hand-written kernel makes that fall back."""
        return self._exported if self._program else self.run


def load(path: FilePath) -> Function:
    """Read a .mfz file. All of it is checked first, and it can name no code to run."""
    try:
        with Path(path).open("rb") as file:
            return _restored(file, str(path))
    except OSError as error:
        raise MinifuserError(f"cannot read {path}: {error.strerror}") from None


def _restored(file: Any, name: str) -> Function:
    try:
        contents = mfz.unpack(file)
        fields = contents.fields
        function = Function(
            fields["name"],
            fields["kernel_id"],
            [InputSpec(each["sizes"], DTYPES[each["dtype"]]) for each in fields["inputs"]],
            [OutputSpec(each["sizes"], DTYPES[each["dtype"]]) for each in fields["outputs"]],
            contents.parameters,
            MemoryPlan(fields["buffer_sizes"]),
            _program=contents.program,
        )
        if contents.program:
            function._exported  # noqa: B018 (making it checks it)
        if not contents.is_as_saved:  # Last, since any other message would say more.
            raise FileFormatError("it has been altered: its checksum does not match")
    except MinifuserError as error:
        raise FileFormatError(f"cannot load {name}: {error}") from None
    return function


def _counts(numbers: Sequence[int], what: str) -> Shape:
    try:
        counts = tuple(map(operator.index, numbers))
    except TypeError:
        counts = (-1,)
    if min(counts, default=0) < 0:
        raise MinifuserError(f"{what} are a list of whole numbers, none negative, not {numbers!r}")
    return counts


def _supported(dtype: Any) -> DType:
    checked: DType = np.dtype(dtype)
    if checked not in DTYPE_NAMES:
        raise MinifuserError(f"the dtype {checked} is not supported")
    return checked


def _frozen(parameter: Any) -> Array:
    array = np.array(parameter, order="C")
    _supported(array.dtype)
    array.flags.writeable = False
    return array


def _contiguous(item: Any) -> Array:
    """Read-only, so that a kernel cannot change the caller's array."""
    array: Array = np.require(np.asarray(item), requirements=["C", "A"]).view()
    array.flags.writeable = False
    return array
