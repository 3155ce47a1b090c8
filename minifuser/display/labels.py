"""Short descriptions of nodes, for the pictures and the explorer."""

from __future__ import annotations

import re
from collections.abc import Sequence

from minifuser.ir import Node


def settings_of(node: Node) -> str:
    """What tells a node from others of its kind with the same operands and type: `[1:9, :]`."""
    attributes = node.attributes.as_dict()
    if node.kind == "slice" and node.inputs[0].known_type:
        axes = (
            attributes["start"],
            attributes["shape"],
            attributes["step"],
            node.inputs[0].type.shape,
        )
        return f"[{', '.join(map(_python_slice, *axes))}]"
    if node.kind == "window":
        return f"[{'x'.join(map(str, attributes['sizes']))} along {list(attributes['axes'])}]"
    if "subscripts" in attributes:
        return f"[{attributes['subscripts']}]"
    if node.kind == "count":
        return f"[{attributes['value']:g}]"
    return str(list(attributes["axes"])) if "axes" in attributes else ""


def arguments_of(node: Node, operands: Sequence[str]) -> str:
    """The operands, and for a library call its other arguments too, each in its place."""
    if "arguments" not in node.attributes:
        return ", ".join(operands)
    return re.sub(
        r"""'[^']*'|"[^"]*"|\b_(\d+)\b""",  # A string is passed over, whatever it holds.
        lambda found: operands[int(found[1])] if found[1] else found[0],
        node.attributes["arguments"],
    )


def _python_slice(start: int, count: int, step: int, size: int) -> str:
    stop = start + (count - 1) * step + (1 if step > 0 else -1)
    text = f"{start or ''}:{stop if 0 <= stop < size else ''}"
    return text if step == 1 else f"{text}:{step}"
