# %% [markdown]
# # 2. A whole fuser in one file
#
# **What is the least that it takes to turn a NumPy function into one kernel?**
#
# Four things: record the operations, tidy the record, write a loop, and run it. This lesson does
# them all, with no help from minifuser's compiler. Each later lesson takes one of them further.
#
# ## Record
#
# Call the function, not on arrays, but on objects that note what is done to them. NumPy hands a
# call such as `np.tanh(x)` to any object that has `__array_ufunc__`, and its mixin turns `+` and
# `*` into such calls.

# %%
import warnings
from dataclasses import dataclass

import graphviz
import numpy as np
import pyopencl as cl

from minifuser_course import median_seconds, opencl_queue, show
from minifuser_viz import Picture


@dataclass(frozen=True, eq=False)
class Node(np.lib.mixins.NDArrayOperatorsMixin):
    """A value, as the operation that makes it."""

    op: str
    inputs: tuple = ()
    number: float = 0  # A constant's value, or an input's position.

    __hash__, __eq__ = object.__hash__, object.__eq__  # The mixin's == would make a node.

    def __array_ufunc__(self, ufunc, method, *operands):
        nodes = (x if isinstance(x, Node) else Node("constant", (), x) for x in operands)
        return Node(ufunc.__name__, tuple(nodes))


def trace(function, count):
    return function(*(Node("input", (), position) for position in range(count)))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_cell(cx, i, f, g, o):
    cy = cx * sigmoid(f) + sigmoid(i) * np.tanh(g)
    return np.tanh(cy) * sigmoid(o), cy


results = trace(lstm_cell, 5)
print("The first result is a", results[0].op, "of", [node.op for node in results[0].inputs])

# %% [markdown]
# ## Tidy
#
# The nodes form a graph. List them so that each comes after its inputs, and once only, however many
# read it. Starting from the results, we never meet a node that nothing needs.


# %%
def in_order(results):
    ordered = {}

    def visit(node):
        if node not in ordered:
            for each in node.inputs:
                visit(each)
            ordered[node] = f"v{len(ordered)}"

    for result in results:
        visit(result)
    return ordered


names = in_order(results)
dot = graphviz.Digraph()
for node, name in names.items():
    dot.node(name, node.op if node.inputs else f"{node.op} {node.number}", shape="box")
    dot.edges((names[each], name) for each in node.inputs)
print(len(names), "nodes")
show(Picture(dot.source), "02_graph")

# %% [markdown]
# ## Write the loop
#
# OpenCL is a dialect of C that is compiled while your program runs, for a CPU or a GPU. You write
# only a loop's body, the *kernel*. The driver runs it once for each *work item*, on all cores, and
# `get_global_id(0)` tells an item which it is. `__global` marks a pointer to an array in memory.
#
# Each node becomes one statement. Only inputs and results touch an array: that is the fusion.

# %%
OPENCL = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "exp": "exp({})",
    "tanh": "tanh({})",
}


def expression(node, names):
    if node.op == "input":
        return f"in_{node.number}[i]"
    if node.op == "constant":
        return f"{float(node.number)}f"
    return OPENCL[node.op].format(*(names[each] for each in node.inputs))


def write_kernel(results, count):
    names = in_order(results)
    arrays = [f"in_{n}" for n in range(count)] + [f"out_{n}" for n in range(len(results))]
    parameters = ",\n".join(f"    __global float *{array}" for array in arrays)
    lines = ["size_t i = get_global_id(0);"]
    lines += [f"float {name} = {expression(node, names)};" for node, name in names.items()]
    lines += [f"out_{n}[i] = {names[result]};" for n, result in enumerate(results)]
    body = "".join(f"    {line}\n" for line in lines)
    return f"__kernel void fused(\n{parameters})\n{{\n{body}}}"


print(write_kernel(results, 5))

# %% [markdown]
# ## Run it
#
# A *queue* takes commands for a device. A *buffer* is memory that the device can see; on a CPU,
# `USE_HOST_PTR` lets that be the array's own. Building is slow, so do it once.

# %%
queue = opencl_queue()
warnings.simplefilter("ignore", cl.CompilerWarning)  # Some drivers always have something to say.


def jit(function, count):
    results = trace(function, count)
    kernel = cl.Program(queue.context, write_kernel(results, count)).build().fused

    def run(*inputs):
        outputs = [np.empty_like(inputs[0]) for _ in results]
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        buffers = [cl.Buffer(queue.context, flags, hostbuf=x) for x in (*inputs, *outputs)]
        kernel(queue, (inputs[0].size,), None, *buffers)
        for output, buffer in zip(outputs, buffers[count:], strict=True):
            cl.enqueue_copy(queue, output, buffer)  # This waits for the kernel.
        return outputs

    return run


random = np.random.default_rng(0)
gates = [random.standard_normal((1024, 1024), np.float32) for _ in range(5)]
fused = jit(lstm_cell, 5)
error = abs(np.array(fused(*gates)) - lstm_cell(*gates)).max()
speed_up = median_seconds(lstm_cell, *gates) / median_seconds(fused, *gates)
print(f"It is at most {error:.1e} from NumPy's answer, and {speed_up:.1f} times as fast.")

# %% [markdown]
# ## What it gets wrong
#
# That is a working fuser. Now give it one transposed array.

# %%
gates[1] = gates[1].T
print(
    f"Now it is {abs(np.array(fused(*gates)) - lstm_cell(*gates)).max():.1f} from NumPy's answer."
)

# %% [markdown]
# It knows nothing of strides, shapes or dtypes, and it has no answer to a sum or a matrix product.
# It does not even say so. The rest of the course is about those things.
#
# ## Explore
#
#     minifuser explore lstm_cell --step kernels
#
# ## To try
#
# 1. Add `np.sqrt` and `np.maximum`. What does OpenCL's `fmax` do with a NaN, and what does NumPy?
# 2. The constant 1 appears many times in the kernel. Make `in_order` merge equal nodes.
