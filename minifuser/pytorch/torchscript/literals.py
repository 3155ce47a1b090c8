"""Read the types, attributes and constants of a printed graph."""

from __future__ import annotations

import ast
import re
from typing import Any

import numpy as np

from minifuser.ir import TensorType
from minifuser.ir.types import DType
from minifuser.pytorch.aten.tensors import SHORT_NAMES
from minifuser.pytorch.torchscript.dump import Instruction
from minifuser.pytorch.torchscript.running import error_at
from minifuser.syntax import quiet_syntax_tree

_NUMBERS = {"int": 0, "float": 0.0, "bool": False}
_SIZES = r"(?:\d{1,18}\b(?:, )?){0,64}"
_SIZED_TYPE = re.compile(rf"\w+\(({_SIZES})(?:strides=\[({_SIZES})\]|\)|requires_grad|device)")


def attribute(node: Instruction, key: str) -> str:
    found = re.search(rf'\b{key}="?([^",\]]*)', node.attributes)
    return found[1] if found else ""


def printed_dtype(type: str) -> DType | None:
    """That of `Float(2, 3, ...)`, and None for `Tensor` or anything else."""
    name = type.partition("(")[0].lower() if "(" in type else ""
    return np.dtype(SHORT_NAMES[name]) if name in SHORT_NAMES else None


def printed_type(text: str) -> TensorType | None:
    """Only a number, or a tensor that was printed with all its sizes, has one."""
    if text in _NUMBERS:
        return TensorType.of(_NUMBERS[text])
    found, dtype = _SIZED_TYPE.match(text), printed_dtype(text)
    if not found or dtype is None:
        return None
    shape, strides = ([*map(int, re.findall(r"\d+", part or ""))] for part in found.groups())
    return TensorType.make(dtype, shape, strides if len(strides) == len(shape) else None)


def constant(node: Instruction) -> Any:
    type = node.outputs[0].type if node.outputs else ""
    if type == "Function":
        return attribute(node, "name")
    if not node.attributes.startswith("value="):
        return None
    text = node.attributes.removeprefix("value=").strip()
    try:
        if re.fullmatch(r"\{[^{}]*\}", text):
            # An optimised graph may have lost the dtype. Most likely it was a Python number.
            element = np.array(_literal(text[1:-1]), printed_dtype(type))
            return element.reshape(sized.shape) if (sized := printed_type(type)) else element
        if "<Tensor" in text or "Type{" in text:
            how = "has lost its data" if "<Tensor" in text else "shows its data only rounded"
            raise error_at(node.origin, f"this tensor constant {how} in print. Make it an input")
        return _as_printed(_literal(text), type)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise error_at(node.origin, "this constant is not a number, a string or a list") from None


def _as_printed(value: Any, type: str) -> Any:
    """A bool prints as 0 or 1, and a whole float may print without its point."""
    if isinstance(value, list):
        return [_as_printed(each, type.removesuffix("[]")) for each in value]
    return bool(value) if type == "bool" else float(value) if type == "float" else value


def _literal(text: str) -> Any:
    return _value_of(quiet_syntax_tree(text.strip(), mode="eval").body)


def _value_of(tree: ast.expr) -> Any:
    match tree:
        case ast.Constant(int() | float() | str() | None as value):
            return value
        case ast.Name("inf" | "nan" as name):
            return float(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value_of(operand)
        case ast.List(items):
            return [*map(_value_of, items)]
        case ast.Tuple(items):
            return tuple(map(_value_of, items))
        case ast.Call(ast.Name("annotate"), [_, annotated]):
            return _value_of(annotated)
    raise ValueError("not a literal")


def keywords_of(node: Instruction) -> dict[str, Any]:
    """In 2018 an operator's constants were its attributes: `aten::add[alpha={1}](%x, %y)`."""
    if not node.attributes or not node.kind.startswith("aten::"):
        return {}
    try:
        call = quiet_syntax_tree(f"f({re.sub('[{}]', '', node.attributes)})", mode="eval").body
        if call.args:
            raise ValueError
        return {each.arg: _value_of(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError):
        raise error_at(node.origin, "expected attributes such as [dim=0, keepdim=1]") from None
