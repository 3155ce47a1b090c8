"""The user's lines and names for the nodes of a graph, from what Dynamo noted on them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import fx

from minifuser.frontend.program import definition_of
from minifuser.ir import Origin
from minifuser.ir.origin import Frame
from minifuser.pytorch.dynamo.views import is_view

_FRAME = re.compile(r'File "(.*)", line (\d+)(?:, in (\S+))?')
_PYTORCH = Path(torch.__file__).parent
# What Dynamo puts around the names in `L['self']._modules['fc']._parameters['weight']`.
_PLUMBING = {"L", "G", "self", "fn", "_modules", "_parameters", "_buffers", "_orig_mod", "getattr"}


def origin_of(node: fx.Node) -> Origin | None:
    """The innermost line of the user's. An `nn.Sequential` has none, so there it is PyTorch's."""
    frames = _FRAME.findall(node.stack_trace or "")
    if users := [each for each in frames if not Path(each[0]).is_relative_to(_PYTORCH)]:
        file, line, _ = users[-1]
        calls = [Frame(function, int(at)) for _, at, function in users]
        return Origin(file, int(line), _stack=_stack_of(node, calls))
    forward = getattr(_innermost_module(node)[1], "forward", None)
    return forward and replace(definition_of(forward), _stack=_stack_of(node, []))


def _stack_of(node: fx.Node, calls: list[Frame]) -> tuple[Frame, ...]:
    """Each module's function is `forward`, which says nothing, so the modules give the names."""
    outermost, *inner = calls or [Frame("forward")]
    modules = [Frame(name) for path, kind in _modules(node) if (name := _module_name(path, kind))]
    # A helper that the innermost `forward` calls is inside all the modules.
    helpers = [*takewhile(lambda frame: frame.function != "forward", reversed(inner))][::-1]
    return outermost, *modules, *helpers


def _module_name(path: str, kind: Any) -> str:
    """Its attribute, such as `attention`. One in a list has only a number, so it gets its class."""
    words = _words_in(path)
    if not words:
        return ""  # It is the model itself.
    return getattr(kind, "__name__", "layer") if words[-1].isdigit() else words[-1]


def labels_in(graph: fx.Graph) -> dict[fx.Node, str]:
    """The result of a submodule is named after it, and any other after its Python variable."""
    labels = {}
    for label_of in (_variable_of, _submodule_of):
        for node in graph.nodes:
            label = label_of(node)
            if label and all(label_of(user) != label for user in node.users):
                labels[_computed_for(node, label_of)] = label
    return labels


def _computed_for(node: fx.Node, label_of: Callable[[fx.Node], str]) -> fx.Node:
    """A linear layer ends with a view, but it is the product before that which a kernel stores."""
    while is_view(node) and label_of(node.all_input_nodes[0]) == label_of(node):
        node = node.all_input_nodes[0]
    return node


def _modules(node: fx.Node) -> list[tuple[str, Any]]:
    """The path and the class of each that the node is in, outermost first."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    return [*stack.values()] if stack else []


def _innermost_module(node: fx.Node) -> tuple[str, Any]:
    return (_modules(node) or [("", None)])[-1]


def _submodule_of(node: fx.Node) -> str:
    """Such as `layers_0_attention`. In a backward graph it is `d_layers_0_attention`."""
    name = _name_in(_innermost_module(node)[0])
    return f"d_{name}" if name and "nn_module_stack" not in node.meta else name


def _variable_of(node: fx.Node) -> str:
    """Dynamo names a node after its variable, or else its function, and numbers the repeats."""
    sources = node.meta.get("from_node") if "fwd_source_fn_stack" not in node.meta else None
    return re.sub(r"_\d+$", "", sources[0].name).lstrip("_") if sources else ""


def input_names(graph: fx.Graph) -> list[str]:
    """For Dynamo's own graph, whose inputs know where they were read from."""
    names = []
    for node in graph.find_nodes(op="placeholder"):
        source = getattr(node.meta.get("grapharg"), "source", None)
        names.append(_name_in(source.name if source else "") or node.name)
    return names


def _name_in(path: str) -> str:
    name = "_".join(_words_in(path))
    return f"layer_{name}" if name[:1].isdigit() else name


def _words_in(path: str) -> list[str]:
    words = re.findall(r"\w+", re.sub(r"L\['args'\]", "input", path), re.ASCII)
    return [word for word in words if word not in _PLUMBING]
