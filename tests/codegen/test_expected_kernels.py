"""A few whole kernels, so that a change to what students read is seen in review.

To accept a change: UPDATE_SNAPSHOTS=1 pytest tests/codegen/test_expected_kernels.py
"""

import os
from pathlib import Path

import numpy as np
import pytest

import minifuser as mf
from minifuser.compile import compile_graph
from minifuser.passes.options import Target
from nests import softmax, whole

CPU, GPU = Target("cpu", local_memory_bytes=256 << 10, has_cache_hints=True), Target("gpu")
KERNELS = {
    "plain_elementwise": (CPU, lambda a, b: np.sqrt(a) * b, [(5, 7), (7,)]),
    "softmax": (CPU, softmax, [(1024, 1000)]),
    "column_sums": (CPU, lambda x: x.sum(0), [(4096, 1000)]),
    "gpu_row_maxima": (GPU, lambda x: x.max(1), [(64, 1000)]),
    "gpu_tiles": (GPU, lambda a, b: a + b.T, [(500, 600), (600, 500)]),
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_kernel_is_as_expected(name):
    target, function, shapes = KERNELS[name]
    graph = mf.explain(function, *(whole(*shape) for shape in shapes)).steps[0].graph
    (kernel,) = compile_graph(name, graph, target, mf.Options(), {}).kernels
    loops = [f"// {line}" for line in kernel.steps[-1].loops.splitlines()]
    text = "\n".join([*loops, "", *kernel.source.splitlines()[kernel.entry_line :], ""])
    file = Path(__file__).parent / "expected" / f"{name}.cl"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(text)
    assert text == file.read_text()
