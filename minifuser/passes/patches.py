"""A rule of `simplify`: let a product read windows where they lie, and not from a copy.

    %w : f32[6,6,3,3] = window(%image)         %w : f32[6,6,3,3] = window(%image)
    %p : f32[36,9] = reshape(copy(%w))   ->    %g : f32[3,3] = reshape(%f)
    %y : f32[36] = matmul(%p, %f)              %y : f32[36] = reshape(matmul["abcd,cd->ab"](%w, %g))

The left is how people write a convolution for BLAS, and is called im2col. Its copy holds each pixel
9 times. No strides can merge those axes, so the product gets a letter for each of them instead.
"""

from __future__ import annotations

import math
from string import ascii_letters

from minifuser.ir import Node, TensorType, Value
from minifuser.ir.types import Shape
from minifuser.ops.contractions import emit_product
from minifuser.ops.products import Letters, letters_of, sizes_of
from minifuser.ops.table import base_of
from minifuser.passes.rewriter import Rewriter

Parts = dict[str, Shape]  # For each letter, the sizes of the axes that it is split into.


def read_patches_in_place(rewriter: Rewriter, node: Node, inputs: list[Value]) -> Value | None:
    if node.kind != "matmul":
        return None
    *names, result = letters_of(node)
    for side in (0, 1):
        patches, own = _before_transposes(rewriter, inputs[side], names[side])
        windows = _copied_windows(rewriter, patches)
        if windows is None or (merged := _merged_axes(windows, patches, own)) is None:
            continue
        parts = {x: (size,) for x, size in sizes_of(node).items()} | merged
        if sum(map(len, parts.values())) > len(ascii_letters):
            continue
        count = f"{patches.type.size:,} elements, with many repeats"
        sentence = f"{node.output} reads {windows} where it lies. A copy would hold {count}."
        rewriter.report(node, "patches_in_place", sentence)

        other = inputs[1 - side]
        a = rewriter.reshape(windows, _split(patches.type.shape, own, parts))
        b = rewriter.reshape(other, _split(other.type.shape, names[1 - side], parts))
        names[side] = own
        operands = (b, a) if side else (a, b)
        return _split_product(rewriter, *operands, Letters(names[0], names[1], result), parts, node)
    return None


def _before_transposes(rewriter: Rewriter, value: Value, letters: str) -> tuple[Value, str]:
    """`x.T` with the letters `ik` is `x` with the letters `ki`."""
    while (node := rewriter.producers.get(value)) and node.kind == "transpose":
        letters = "".join(x for _, x in sorted(zip(node.attributes["axes"], letters, strict=True)))
        value = node.inputs[0]
    return value, letters


def _copied_windows(rewriter: Rewriter, value: Value) -> Value | None:
    """The view that this is a reshaped copy of, if that shows more elements than its base has."""
    reshape = rewriter.producers.get(value)
    copy = reshape and reshape.kind == "reshape" and rewriter.producers.get(reshape.inputs[0])
    if not copy or copy.kind != "copy":
        return None
    (view,) = copy.inputs
    # Broadcast axes do not count. For keys that several heads share, the copy is small, and a
    # reshape of the scores would part them from their softmax.
    sizes = [size for size, step in zip(view.type.shape, view.type.strides, strict=True) if step]
    return view if math.prod(sizes) > base_of(view, rewriter.producers).type.size else None


def _merged_axes(before: Value, after: Value, letters: str) -> Parts | None:
    """From (6, 6, 3, 3) to (36, 9), (6, 6) and (3, 3) were merged. To (4, 81), it is no merge."""
    sizes, parts = [size for size in before.type.shape if size != 1], {}
    for letter, size in zip(letters, after.type.shape, strict=True):
        group: list[int] = []
        while math.prod(group) < size:
            group.append(sizes.pop(0))
        if math.prod(group) != size:
            return None
        if group:
            parts[letter] = tuple(group)
    return parts


def _split(shape: Shape, letters: str, parts: Parts) -> Shape:
    """An axis of size 1 is broadcast, so all its parts are too."""
    pairs = zip(shape, letters, strict=True)
    return tuple(part if size != 1 else 1 for size, x in pairs for part in parts[x])


def _split_product(
    rewriter: Rewriter, a: Value, b: Value, old: Letters, parts: Parts, node: Node
) -> Value:
    """Its result lies in memory as the node's did, so merging its axes again is only a view."""
    unused, type = iter(ascii_letters), node.output.type
    spelled = {x: "".join(next(unused) for _ in sizes) for x, sizes in parts.items()}
    new = Letters(*("".join(spelled[x] for x in each) for each in old))
    order = [new.result.index(x) for axis in type.axis_order for x in spelled[old.result[axis]]]
    layout = TensorType.dense(type.dtype, _split(type.shape, old.result, parts), order)
    return rewriter.reshape(emit_product(rewriter, a, b, new, layout), type.shape)
