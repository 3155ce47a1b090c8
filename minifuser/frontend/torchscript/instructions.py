"""Run a graph that dump.py has read, node by node.

`aten::` nodes are operators. `prim::` nodes are the rest of the language: constants, tuples, loops.
PyTorch's own fusion groups are opened up, so that our fuser starts afresh.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from minifuser.frontend.torchscript.aten import apply, is_known
from minifuser.frontend.torchscript.aten.tensors import SHORT_NAMES, is_tensor
from minifuser.frontend.torchscript.dump import Block, Instruction
from minifuser.frontend.torchscript.running import (
    MAX_UNROLLED,
    Run,
    error_at,
    name_value,
    too_long,
    unsupported,
)
from minifuser.ir import Origin
from minifuser.ir.types import DType

_BLOCKS = {"prim::If": 2, "prim::Loop": 1}
_STRUCTURAL = {
    *("Constant", "GetAttr", "If", "Loop", "TypeCheck", "RequiresGradCheck", "CallFunction"),
    *("ListConstruct", "TupleConstruct", "DictConstruct", "ListUnpack", "TupleUnpack"),
    *("TupleIndex", "ConstantChunk", "FusedConcat", "RaiseException", "Uninitialized"),
    *("unchecked_cast", "profile", "profile_ivalue", "format", "warn"),
}
# A call of a function of `torch.nn.functional` that is written in Python is printed with only the
# function's name. It is taken for PyTorch's own if it has as many arguments as that has.
_FUNCTIONAL = {
    "relu": 2, "relu6": 2, "silu": 2, "mish": 2, "hardsigmoid": 2, "hardswish": 2, "glu": 2,
    "leaky_relu": 3, "elu": 3, "hardtanh": 4, "softmax": 4, "log_softmax": 4, "dropout": 4,
    "_threshold": 4, "rms_norm": 4, "layer_norm": 5, "normalize": 5, "batch_norm": 8, "pad": 4,
}  # fmt: skip
# Overloads differ only in how many arguments they have. These name the last few.
_TRAILING = {
    **{(name, 2): ["dtype"] for name in ("sum", "mean", "prod")},
    **{("arange", count): ["dtype", "layout", "device", "pin_memory"] for count in (5, 6, 7)},
    ("expand", 3): ["implicit"],
    ("normalize", 5): ["out"],
}
_TAKE_NUMBERS = {"add", "sub", "rsub", "mul", "div", "floor_divide", "remainder", "pow"}


def check_graph(graph: Block) -> None:
    """Everything that can be known before running it, with all unsupported nodes in one error."""
    found: dict[str, list[Origin]] = defaultdict(list)
    _check_block(graph, {}, found)
    if found:
        raise unsupported(found)


def _check_block(block: Block, outer: dict[str, Any], found: dict[str, list[Origin]]) -> None:
    """The scope gives each name the node that defines it, if any does."""
    scope = outer | dict.fromkeys(each.name for each in block.inputs)
    for node in block.nodes:
        _check_defined(node.inputs, scope, node.origin)
        if problem := _problem(node, scope):
            found[problem].append(node.origin)
        elif len(node.blocks) != _BLOCKS.get(node.kind, node.is_group):
            raise error_at(node.origin, f"{node.kind} cannot have {len(node.blocks)} block(s)")
        for inner in node.blocks:
            _check_block(inner, {} if node.is_group else scope, found)
        scope |= dict.fromkeys((each.name for each in node.outputs), node)
    _check_defined(block.outputs, scope, block.origin)


def _check_defined(names: Sequence[str], scope: dict[str, Any], origin: Origin) -> None:
    for name in names:
        if name not in scope:
            raise error_at(origin, f"{name} is used but not defined. Is a line missing?")


def _problem(node: Instruction, scope: dict[str, Any]) -> str | None:
    namespace, _, name = node.kind.partition("::")
    if node.kind == "prim::Constant":
        _constant(node)
    if node.kind == "prim::CallFunction":
        callee = scope[node.inputs[0]] if node.inputs else None
        name = _attribute(callee, "name") if callee else ""
        if name != "fallback_function" and _FUNCTIONAL.get(name) != len(node.inputs) - 1:
            return f"a call of {name or 'a function'} (print fn.inlined_graph to have its body)"
    elif node.kind == "prim::CallMethod":
        return "a call of a submodule (print module.inlined_graph to have its body)"
    elif not (
        node.is_group or (namespace in ("aten", "prim") and (name in _STRUCTURAL or is_known(name)))
    ):
        return node.kind
    return None


def _attribute(node: Instruction, key: str) -> str:
    found = re.search(rf'\b{key}="?([^",\]]*)', node.attributes)
    return found[1] if found else ""


def printed_dtype(type: str) -> DType | None:
    """That of `Float(2, 3, ...)`, and None for `Tensor` or anything else."""
    name = type.partition("(")[0].lower() if "(" in type else ""
    return np.dtype(SHORT_NAMES[name]) if name in SHORT_NAMES else None


def _constant(node: Instruction) -> Any:
    type = node.outputs[0].type if node.outputs else ""
    if type == "Function":
        return _attribute(node, "name")
    if not node.attributes.startswith("value="):
        return None
    text = node.attributes.removeprefix("value=").strip()
    if re.fullmatch(r"\{[^{}]*\}", text):
        # An optimised graph may have lost the dtype. Most likely it was a Python number.
        number = _literal(text[1:-1], node)
        return np.array(number, printed_dtype(type) or np.asarray(number).dtype)
    if type.startswith("Tensor") and "[" not in type or printed_dtype(type):
        how = "has lost its data" if text == "<Tensor>" else "shows its data only in part"
        raise error_at(node.origin, f"this tensor constant {how} in print. Make it an input")
    value = _literal(text, node)
    kind = {"bool": bool, "float": float}.get(type.removesuffix("[]"), lambda each: each)
    return [*map(kind, value)] if isinstance(value, list) else kind(value)


def _literal(text: str, node: Instruction) -> Any:
    def read(tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(int() | float() | str() | None as value):
                return value
            case ast.Name("inf" | "nan" as name):
                return float(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.List(items):
                return [*map(read, items)]
            case ast.Tuple(items):
                return tuple(map(read, items))
            case ast.Call(ast.Name("annotate"), [_, value]):
                return read(value)
        raise ValueError

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise error_at(node.origin, "this constant is not a number, a string or a list") from None


class Scope:
    """The values of one graph. Its blocks share them, since every name is unique."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.values: dict[str, Any] = {}
        self.maybe_numbers: set[str] = set()  # Tracing makes a tensor of each Python number.

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        if len(arguments) != len(block.inputs):
            raise error_at(block.origin, f"it takes {len(block.inputs)}, but got {len(arguments)}")
        self.values.update(zip((each.name for each in block.inputs), arguments, strict=True))
        for node in block.nodes:
            with self.run.at(node.origin, doing=node.kind):
                results = self._node(node, [self.values[name] for name in node.inputs])
                if node.outputs and len(results) != len(node.outputs):
                    raise ValueError(
                        f"there are {len(results)} values for {len(node.outputs)} names"
                    )
                for (name, _), result in zip(node.outputs, results, strict=False):
                    name_value(result, re.sub(r"\.\d+$", "", name[1:]))
                    self.values[name] = result
        return [self.values[name] for name in block.outputs]

    def _node(self, node: Instruction, inputs: list[Any]) -> list[Any]:
        name = node.kind.partition("::")[2]
        if node.is_group:
            return Scope(self.run).block(node.blocks[0], inputs[: len(node.blocks[0].inputs)])
        match name:
            case "Constant" | "NumToTensor":
                self.maybe_numbers.update(each.name for each in node.outputs)
                return [apply(name, *inputs) if inputs else _constant(node)]
            case "GetAttr":
                return [inputs[0].attribute(_attribute(node, "name"), node.origin)]
            case "If":
                return self.block(node.blocks[0 if inputs[0] else 1], [])
            case "Loop":
                return self._loop(node, *inputs)
            case "TypeCheck" | "RequiresGradCheck":  # Our kernels are made for the types at hand.
                return [*inputs, True]
            case "ListConstruct":
                return [inputs]
            case "TupleConstruct":
                return [tuple(inputs)]
            case "DictConstruct":
                return [dict(zip(inputs[::2], inputs[1::2], strict=True))]
            case "ListUnpack" | "TupleUnpack":
                return list(inputs[0])
            case "TupleIndex":
                return [inputs[0][inputs[1]]]
            case "ConstantChunk":
                chunks, dim = (int(_attribute(node, key)) for key in ("chunks", "dim"))
                return list(apply("chunk", inputs[0], chunks, dim))
            case "FusedConcat":
                return [apply("cat", inputs, int(_attribute(node, "dim")))]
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

    def _loop(self, node: Instruction, count: int, goes_on: Any, *carried: Any) -> list[Any]:
        """A `while` loop is printed as one whose count is the largest integer."""
        is_counted = count < 2**63 - 1
        with self.run.looping(node.origin, int(count) if is_counted else 1):
            for step in range(count):
                if not goes_on:
                    break
                if step == MAX_UNROLLED:
                    raise too_long(node.origin)
                goes_on, *rest = self.block(node.blocks[0], [step, *carried])
                carried = tuple(rest)
        return list(carried)

    def _operator(self, node: Instruction, name: str, inputs: list[Any]) -> list[Any]:
        if name.rstrip("_") in _TAKE_NUMBERS and node.outputs:
            inputs = self._with_numbers(node, inputs)
        keywords = _TRAILING.get((name, len(inputs)), [])
        cut = len(inputs) - len(keywords)
        result = apply(name, *inputs[:cut], **dict(zip(keywords, inputs[cut:], strict=True)))
        return list(result) if len(node.outputs) > 1 else [result]

    def _with_numbers(self, node: Instruction, inputs: list[Any]) -> list[Any]:
        """An integer tensor times `{0.5}` is Float if that was a number, and Double if a tensor."""
        printed, operands = printed_dtype(node.outputs[0].type), list(inputs)
        for at, (name, operand) in reversed(list(enumerate(zip(node.inputs, inputs, strict=True)))):
            is_number = name in self.maybe_numbers and is_tensor(operand) and printed is not None
            if is_number and printed != operand.dtype and sum(map(is_tensor, operands)) > 1:
                operands[at] = operand.item()
        return operands
