"""Should a product be a kernel of ours, or a call of BLAS, the library behind NumPy's `@`?

The two multiply about equally fast. A kernel gains by what fuses with it, and BLAS needs no build.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from minifuser.ir import Graph, Node
from minifuser.ops.products import letters_of, multiplications, sizes_of
from minifuser.ops.table import base_of
from minifuser.passes.groups import Group
from minifuser.passes.options import Target
from minifuser.passes.view_chains import chain_to

# BLAS does a product of this many multiplications on one core, in the time that a launch takes.
SMALL_PRODUCT = 1 << 18
# This one takes milliseconds, so to halve it gains more than any fusion with it would.
LARGE_PRODUCT = 1000 * SMALL_PRODUCT
# In a batch, a kernel is faster for matrices of up to 4 by 4, and from 32 by 32. Between those its
# vectors are mostly empty.
TINY_MATRIX, FULL_TILES = 4**3, 32**3


def why_blas(product: Node, graph: Graph, target: Target) -> str | None:
    """What can be said before fusion."""
    if target.products == "blas":
        return "The options keep every product in BLAS."
    if target.is_general:
        return "A static module's kernels must serve every size, but a product's suit only some."
    left, right = product.inputs
    is_mirrored = left.type.strides == right.type.strides[::-1] and left.type.rank == 2
    is_symmetric = is_mirrored and base_of(left, graph.producers) is base_of(right, graph.producers)
    is_large = multiplications(product) > LARGE_PRODUCT
    if is_symmetric and is_large and not product.attributes and _has_choice(product, target):
        return "In `a @ a.T` each result occurs twice, and BLAS computes only half of them."
    return None


def why_blas_alone(
    product: Node, graph: Graph, groups: Sequence[Group], target: Target
) -> str | None:
    """For a product that nothing has fused with, among the program's would-be kernels."""
    if not _has_choice(product, target) or why_kernel_alone(product, graph):
        return None
    if multiplications(product) <= SMALL_PRODUCT:
        return "Nothing fuses with it, and it takes less time than a launch."
    # After a call, the threads of BLAS spin for a while, and take the cores from the next kernel.
    if all(group.nodes == group.products[:1] for group in groups):
        return "Nothing fuses with it, so a kernel would be no faster, and must be built first."
    return None


def why_kernel_alone(product: Node, graph: Graph) -> str | None:
    """What makes BLAS slow."""
    if any(view.kind == "window" for v in product.inputs for view in chain_to(graph, v)[1]):
        return "BLAS would need a copy of every window."
    letters, sizes = letters_of(product), sizes_of(product)
    batch = letters.result[:-2] if not product.attributes else {*letters.left} & {*letters.right}
    matrices = math.prod(sizes[letter] for letter in batch if letter in letters.result)
    each = multiplications(product) // max(matrices, 1)
    if matrices * each > SMALL_PRODUCT and (
        each <= TINY_MATRIX or FULL_TILES <= each <= SMALL_PRODUCT
    ):
        return f"BLAS would take its {matrices:,} small matrices one by one, on one core."
    return None


def why_kernel(product: Node, graph: Graph, group: Group, target: Target) -> str:
    if len(group.nodes) > 1:
        return "Other work fuses with it, which BLAS cannot do."
    if target.products == "kernel":
        return "The options ask for that."
    if product.output.type.dtype.kind != "f":
        return "BLAS has no products of integers."
    if not _has_choice(product, target):
        return "BLAS runs on the host, so the arrays would have to go there and back."
    return why_kernel_alone(product, graph) or (
        "Nothing fuses with it, but the threads of BLAS would compete with the other kernels."
    )


def _has_choice(product: Node, target: Target) -> bool:
    is_on_host = target.schedule == "cpu" and not target.is_resident
    return is_on_host and target.products is None and product.output.type.dtype.kind == "f"
