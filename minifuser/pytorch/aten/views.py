"""Operators that rearrange a tensor. Most give a view, here as in PyTorch."""

from __future__ import annotations

import math
import operator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from minifuser.frontend.operands import leaves_of
from minifuser.pytorch.aten.aliasing import note_view
from minifuser.pytorch.aten.table import op
from minifuser.pytorch.aten.tensors import axis_of, promoted, sizes_of

MOST_PIECES = 10_000


@op("reshape", "_unsafe_view")
def reshape(input: Any, *sizes: Any, shape: Any = None, size: Any = None) -> Any:
    return input.reshape(sizes_of(sizes or [size if shape is None else shape]))


@op()
def view(input: Any, *sizes: Any, size: Any = None) -> Any:
    """It may copy here, because NumPy's layouts are not always PyTorch's."""
    note_view(input, result := reshape(input, *sizes, size=size))
    return result


@op()
def view_as(input: Any, other: Any) -> Any:
    return view(input, other.shape)


@op()
def reshape_as(input: Any, other: Any) -> Any:
    return input.reshape(other.shape)


@op("flatten", "ravel")
def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Any:
    first, last = axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim) + 1
    if first >= last:
        raise ValueError(f"start_dim is {start_dim}, which comes after end_dim")
    shape = input.shape
    return input.reshape((*shape[:first], math.prod(shape[first:last]), *shape[last:]))


@op()
def unflatten(input: Any, dim: int, sizes: Any) -> Any:
    axis = axis_of(dim, input.ndim)
    return input.reshape((*input.shape[:axis], *sizes_of([sizes]), *input.shape[axis + 1 :]))


@op()
def unsqueeze(input: Any, dim: int) -> Any:
    return np.expand_dims(input, axis_of(dim, input.ndim + 1))


@op()
def squeeze(input: Any, dim: Any = None) -> Any:
    """An axis that is named but is not of size 1 stays."""
    named = range(input.ndim) if dim is None else [axis_of(d, input.ndim) for d in sizes_of([dim])]
    return input.reshape([n for axis, n in enumerate(input.shape) if n != 1 or axis not in named])


@op("transpose", "swapaxes", "swapdims")
def transpose(input: Any, dim0: int, dim1: int) -> Any:
    one, other = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    return input if one == other else np.swapaxes(input, one, other)


@op()
def t(input: Any) -> Any:
    if input.ndim > 2:
        raise ValueError(f"expected at most 2 axes, not {input.ndim}")
    return input.T


@op()
def numpy_T(input: Any) -> Any:
    return input.T


@op()
def mT(input: Any) -> Any:
    return input.mT


@op()
def permute(input: Any, *order: Any, dims: Any = None) -> Any:
    return np.transpose(input, sizes_of(order or [dims]))


@op("movedim", "moveaxis")
def movedim(input: Any, source: Any, destination: Any) -> Any:
    return np.moveaxis(input, sizes_of([source]), sizes_of([destination]))


@op("expand", "broadcast_to")
def expand(input: Any, *sizes: Any, size: Any = None, implicit: bool = False) -> Any:
    shape = sizes_of(sizes or [size])
    kept = (1,) * (len(shape) - input.ndim) + input.shape
    wanted = tuple(old if new == -1 else new for old, new in zip(kept, shape, strict=False))
    return np.broadcast_to(input, wanted)


@op()
def expand_as(input: Any, other: Any) -> Any:
    return np.broadcast_to(input, other.shape)


@op()
def repeat(input: Any, *sizes: Any, repeats: Any = None) -> Any:
    """Each axis gets a broadcast one before it, and then the two are merged."""
    counts = sizes_of(sizes or [repeats])
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape, strict=True))
    spaced = input.reshape([n for _, size in pairs for n in (1, size)])
    tiled = np.broadcast_to(spaced, [n for pair in pairs for n in pair]).copy()
    return tiled.reshape([count * size for count, size in pairs])


@op()
def tile(input: Any, *counts: Any, dims: Any = None) -> Any:
    repeats = sizes_of(counts or [dims])
    return repeat(input, (1,) * (input.ndim - len(repeats)) + repeats)


@op()
def repeat_interleave(input: Any, repeats: Any, dim: Any = None, output_size: Any = None) -> Any:
    return np.repeat(input, repeats, dim)


@op()
def broadcast_tensors(*tensors: Any) -> Any:
    return list(np.broadcast_arrays(*leaves_of(tensors)))


def _along(input: Any, dim: int, key: Any) -> Any:
    return input[(*[slice(None)] * axis_of(dim, input.ndim), key, ...)]


def check_step(step: Any) -> None:
    if step is not None and step <= 0:
        raise ValueError("a slice's step must be positive; torch.flip reverses an axis")


@op("slice")
def sliced(input: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    check_step(step)
    return _along(input, dim, slice(start, end, step))


@op()
def select(input: Any, dim: int, index: int) -> Any:
    return _along(input, dim, operator.index(index))


@op()
def narrow(input: Any, dim: int, start: int, length: int) -> Any:
    size = input.shape[axis_of(dim, input.ndim)]
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise IndexError(f"{length} elements from {start} do not fit an axis of {size}")
    return _along(input, dim, slice(first, first + length))


@op("split", "split_with_sizes", "unsafe_split")
def split(
    tensor: Any, split_size_or_sections: Any = None, dim: int = 0, split_size: Any = None
) -> Any:
    """A number is the size of each piece, and not how many there are."""
    sizes = split_size if split_size_or_sections is None else split_size_or_sections
    length = tensor.shape[axis_of(dim, tensor.ndim)]
    if isinstance(sizes, list | tuple):
        bounds = list(accumulate(sizes_of([sizes]), initial=0))
        if bounds != sorted(bounds):
            raise ValueError(f"no size can be negative, but they are {list(sizes)}")
        if bounds[-1] != length:
            raise ValueError(f"the sizes add up to {bounds[-1]}, but the axis has {length}")
    else:
        starts = range(0, length, sizes) if length else range(1)
        if len(starts) > MOST_PIECES:
            raise ValueError(f"that is over {MOST_PIECES:,} pieces")
        bounds = [*starts, length]
    return [_along(tensor, dim, slice(*ends)) for ends in pairwise(bounds)]


@op("chunk", "unsafe_chunk")
def chunk(input: Any, chunks: int, dim: int = 0) -> Any:
    """All but the last have one size, so 6 elements in 4 chunks come as 2, 2 and 2."""
    if not 0 < chunks <= MOST_PIECES:
        raise ValueError(f"the number of chunks must be from 1 to {MOST_PIECES:,}")
    length = input.shape[axis_of(dim, input.ndim)]
    return split(input, -(-length // operator.index(chunks)) if length else [0] * chunks, dim)


@op()
def unbind(input: Any, dim: int = 0) -> Any:
    pieces = split(input, 1, dim) if input.shape[axis_of(dim, input.ndim)] else []
    return [select(piece, dim, 0) for piece in pieces]


@op("cat", "concat", "concatenate")
def cat(tensors: Any, dim: int = 0) -> Any:
    """An empty vector fits anywhere."""
    pieces = promoted(*tensors)
    return np.concatenate([x for x in pieces if x.shape != (0,)] or pieces, dim)


@op()
def stack(tensors: Any, dim: int = 0) -> Any:
    return cat([unsqueeze(each, dim) for each in tensors], dim)


@op()
def hstack(tensors: Any) -> Any:
    return np.hstack(promoted(*tensors))


@op()
def vstack(tensors: Any) -> Any:
    return np.vstack(promoted(*tensors))


@op()
def flip(input: Any, *axes: Any, dims: Any = None) -> Any:
    return np.flip(input, sizes_of(axes or [dims])).copy()


@op()
def roll(input: Any, shifts: Any, dims: Any = ()) -> Any:
    shifts, axes = sizes_of([shifts]), sizes_of([dims])
    if len(shifts) != max(len(axes), 1):
        raise ValueError(f"there are {len(shifts)} shifts for {len(axes)} axes")
    return np.roll(input, shifts, axes or None)


def _matrices(input: Any) -> Any:
    if input.ndim < 2:
        raise ValueError(f"expected at least 2 axes, not {input.ndim}")
    return input


@op()
def tril(input: Any, diagonal: int = 0) -> Any:
    return np.tril(_matrices(input), diagonal)


@op()
def triu(input: Any, diagonal: int = 0) -> Any:
    return np.triu(_matrices(input), diagonal)


@op()
def diagonal(input: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    return np.diagonal(input, offset, dim1, dim2)


@op("pad")
def padded(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    """The widths come in pairs, from the last axis backwards. A negative one cuts off."""
    pairs = [*zip(pad[::2], pad[1::2], strict=True), *[(0, 0)] * (input.ndim - len(pad) // 2)][::-1]
    window = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode == "circular":  # Only what is left after the cut wraps around.
        return np.pad(input[window], widths, "wrap")
    if mode == "constant":
        grown = np.pad(input, widths, constant_values=0 if value is None else value)
    else:
        modes: Any = {"reflect": "reflect", "replicate": "edge"}
        grown = np.pad(input, widths, modes[mode])
    # A cut leaves gaps, and `view` of that would be a copy, where PyTorch's can be written through.
    return grown[window].copy() if min(pad, default=0) < 0 else grown


@op()
def constant_pad_nd(input: Any, pad: Any, value: Any = 0) -> Any:
    return padded(input, pad, value=value)
