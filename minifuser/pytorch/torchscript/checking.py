"""Find at once all that a printed graph uses but instructions.py cannot do."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Sequence

from minifuser.ir import Origin
from minifuser.pytorch.aten import is_known
from minifuser.pytorch.torchscript.dump import Block, Instruction
from minifuser.pytorch.torchscript.literals import attribute, constant
from minifuser.pytorch.torchscript.running import error_at, unsupported

Definitions = ChainMap[str, Instruction | None]  # For each name in scope its node, if it has one.

_BLOCKS = {"prim::If": 2, "prim::Loop": 1}
_STRUCTURAL = {
    *("Constant", "GetAttr", "If", "Loop", "TypeCheck", "RequiresGradCheck", "CallFunction"),
    *("ListConstruct", "TupleConstruct", "DictConstruct", "ListUnpack", "TupleUnpack"),
    *("TupleIndex", "ConstantChunk", "FusedConcat", "RaiseException", "Uninitialized"),
    *("unchecked_cast", "profile", "profile_ivalue", "format", "warn", "TensorExprDynamicGuard"),
}
# A call of a function of `torch.nn.functional` that is written in Python is printed with only the
# function's name. It is taken for PyTorch's own if it has as many arguments as that has.
_FUNCTIONAL = {
    "relu": 2, "relu6": 2, "silu": 2, "mish": 2, "hardsigmoid": 2, "hardswish": 2, "glu": 2,
    "leaky_relu": 3, "elu": 3, "hardtanh": 4, "softmax": 4, "log_softmax": 4, "dropout": 4,
    "_threshold": 4, "rms_norm": 4, "layer_norm": 5, "normalize": 5, "batch_norm": 8, "pad": 4,
    "selu": 2, "celu": 3, "softsign": 1, "tanhshrink": 1, "sigmoid": 1, "tanh": 1, "group_norm": 5,
    "adaptive_avg_pool2d": 2, "embedding": 7, "_max_pool2d": 7,
}  # fmt: skip


def check_graph(graph: Block) -> None:
    """Everything that can be known before running it, with all unsupported nodes in one error."""
    found: dict[str, list[Origin]] = defaultdict(list)
    _check_block(graph, ChainMap(), found)
    if found:
        raise unsupported(found)


def _check_block(block: Block, outer: Definitions, found: dict[str, list[Origin]]) -> None:
    scope = outer.new_child(dict.fromkeys(each.name for each in block.inputs))
    for node in block.nodes:
        _check_defined(node.inputs, scope, node.origin)
        if problem := _problem(node, scope):
            found[problem].append(node.origin)
        elif len(node.blocks) != _BLOCKS.get(node.kind, node.is_group):
            raise error_at(node.origin, f"{node.kind} cannot have {len(node.blocks)} block(s)")
        for inner in node.blocks:
            _check_block(inner, ChainMap() if node.is_group else scope, found)
        scope.update((each.name, node) for each in node.outputs)
    _check_defined(block.outputs, scope, block.origin)


def _check_defined(names: Sequence[str], scope: Definitions, origin: Origin) -> None:
    for name in names:
        if name not in scope:
            raise error_at(origin, f"{name} is used but not defined. Is a line missing?")


def _problem(node: Instruction, scope: Definitions) -> str | None:
    namespace, _, name = node.kind.partition("::")
    if node.kind == "prim::Constant":
        constant(node)
    if node.kind == "prim::GetAttr" and (len(node.inputs), len(node.outputs)) != (1, 1):
        raise error_at(node.origin, "prim::GetAttr has one input and one result")
    if node.kind == "prim::CallFunction":
        callee = scope[node.inputs[0]] if node.inputs else None
        name = attribute(callee, "name") if callee else ""
        if name != "fallback_function" and _FUNCTIONAL.get(name) != len(node.inputs) - 1:
            return f"a call of {name or 'a function'} (print fn.inlined_graph to have its body)"
    elif node.kind == "prim::CallMethod":
        return "a call of a submodule (print module.inlined_graph to have its body)"
    elif not (
        node.is_group or (namespace in ("aten", "prim") and (name in _STRUCTURAL or is_known(name)))
    ):
        return node.kind
    return None
