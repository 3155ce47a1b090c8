"""Run a graph that dump.py has read and checking.py has checked, node by node.

`aten::` nodes are operators. `prim::` nodes are the rest of the language: constants, tuples, loops.
PyTorch's own fusion groups are opened up, so that our fuser starts afresh.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from minifuser.pytorch.aten import apply, is_known
from minifuser.pytorch.aten.scalars import is_true, not_too_large
from minifuser.pytorch.aten.tensors import is_tensor
from minifuser.pytorch.torchscript.dump import Block, Instruction
from minifuser.pytorch.torchscript.literals import attribute, constant, keywords_of, printed_dtype
from minifuser.pytorch.torchscript.running import Run, error_at, name_value

_OPTIONS = ["dtype", "layout", "device", "pin_memory"]
# Overloads differ only in how many arguments they have. For a name and a count, the last few.
_TRAILING = {
    **{(name, 2): ["dtype"] for name in ("sum", "mean", "prod")},
    **{("arange", count): _OPTIONS for count in (5, 6, 7)},
    **{("eye", count): _OPTIONS for count in (5, 6)},
    **{(name, 4): ["stable", "dim", "descending"] for name in ("sort", "argsort")},
    ("expand", 3): ["implicit"],
    ("normalize", 5): ["out"],
}
_TAKE_NUMBERS = {"add", "sub", "rsub", "mul", "div", "floor_divide", "remainder", "pow"}


class Scope:
    """The values of one graph. Its blocks share them, since every name is unique."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.values: dict[str, Any] = {}
        self.maybe_numbers: set[str] = set()  # Tracing makes a tensor of each Python number.

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        if len(arguments) != len(block.inputs):
            raise error_at(block.origin, f"expected {len(arguments)} inputs here")
        self.values.update(zip((each.name for each in block.inputs), arguments, strict=True))
        for node in block.nodes:
            with self.run.at(node.origin, doing=node.kind):
                results = self._node(node, [self.values[name] for name in node.inputs])
                if node.outputs and len(results) != len(node.outputs):
                    raise ValueError(f"it has {len(results)} results, not {len(node.outputs)}")
                for output, result in zip(node.outputs, results, strict=False):
                    name_value(result, output.stem)
                    self.values[output.name] = result
        return [self.values[name] for name in block.outputs]

    def _node(self, node: Instruction, inputs: list[Any]) -> list[Any]:
        name = node.kind.partition("::")[2]
        if node.is_group:
            return Scope(self.run).block(node.blocks[0], inputs[: len(node.blocks[0].inputs)])
        match name:
            case "Constant" | "NumToTensor":
                self.maybe_numbers.update(each.name for each in node.outputs)
                return [apply(name, *inputs) if inputs else constant(node)]
            case "GetAttr" if node.outputs[0].is_module:  # It may have no parameters at all.
                return [inputs[0].part(attribute(node, "name"))]
            case "GetAttr":
                return [inputs[0].attribute(attribute(node, "name"), node.origin)]
            case "If":
                return self.block(node.blocks[0 if is_true(inputs[0]) else 1], [])
            case "Loop":
                return self._loop(node, inputs)
            case "TypeCheck" | "RequiresGradCheck":  # Our kernels are made for the types at hand.
                return [*inputs, True]
            case "TensorExprDynamicGuard":
                return [True]
            case "ListConstruct":
                return [not_too_large(inputs)]
            case "TupleConstruct":
                return [not_too_large(tuple(inputs))]
            case "DictConstruct":
                return [dict(zip(inputs[::2], inputs[1::2], strict=True))]
            case "ListUnpack" | "TupleUnpack":
                return list(inputs[0])
            case "TupleIndex":
                return [inputs[0][inputs[1]]]
            case "ConstantChunk":
                chunks, dim = (int(attribute(node, key)) for key in ("chunks", "dim"))
                return list(apply("chunk", inputs[0], chunks, dim))
            case "FusedConcat":
                return [apply("cat", inputs, int(attribute(node, "dim")))]
            case "RaiseException":
                raise error_at(node.origin, f"the program raised an error: {inputs[0]}")
            case "unchecked_cast" | "profile" | "profile_ivalue" | "format":
                return inputs[:1]
            case "Uninitialized" | "warn":
                return [None]
            case "CallFunction":
                name, *inputs = inputs
                name = next(filter(is_known, (f"F.{name}", name.lstrip("_"))))
        return self._operator(node, name, inputs)

    def _loop(self, node: Instruction, inputs: list[Any]) -> list[Any]:
        """A `while` loop is printed as one whose count is the largest integer."""
        count, goes_on, *carried = inputs
        is_while = count == 2**63 - 1
        run, origin = self.run, node.origin
        steps = run.open_ended(origin) if is_while else run.counted(origin, int(count))
        with closing(steps):
            for step in steps:
                if not is_true(goes_on):
                    break
                goes_on, *carried = self.block(node.blocks[0], [step, *carried])
        return carried

    def _operator(self, node: Instruction, name: str, inputs: list[Any]) -> list[Any]:
        if name.rstrip("_") in _TAKE_NUMBERS and node.outputs:
            inputs = self._with_numbers(node, inputs)
        keywords = _TRAILING.get((name, len(inputs)), [])
        cut = len(inputs) - len(keywords)
        named = dict(zip(keywords, inputs[cut:], strict=True)) | keywords_of(node)
        result = apply(name, *inputs[:cut], **named)
        return list(result) if len(node.outputs) > 1 else [result]

    def _with_numbers(self, node: Instruction, inputs: list[Any]) -> list[Any]:
        """An integer tensor times `{0.5}` is Float if that was a number, and Double if a tensor."""
        printed, operands = printed_dtype(node.outputs[0].type), list(inputs)
        if printed is None:
            return operands
        for at in reversed(range(len(operands))):
            is_scalar = is_tensor(operands[at]) and not operands[at].ndim
            is_suspect = is_scalar and node.inputs[at] in self.maybe_numbers
            if is_suspect and operands[at].dtype != printed and sum(map(is_tensor, operands)) > 1:
                operands[at] = operands[at].item()
        return operands
