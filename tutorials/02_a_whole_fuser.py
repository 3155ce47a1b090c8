# %% [markdown]
# # 2. A whole fuser in one file
#
# **What is the least that it takes to turn a NumPy function into one kernel?**
#
# Four things: record the operations, tidy the record, write a loop, and run it. This lesson does
# them all, with no help from minifuser's compiler. Each later lesson takes one of them further.
#
# ```text
# Python function
#    | record       lessons 3 and 4
# graph of nodes
#    | tidy         lessons 5 and 6
# list of nodes
#    | write        lessons 7 to 9
# OpenCL text
#    | build, run   lessons 10 and 11
# arrays
# ```
#
# ## Record
#
# Call the function, not on arrays, but on objects that note what is done to them. This is called
# *tracing*. NumPy hands a call such as `np.tanh(x)` to any object that has `__array_ufunc__`, and
# its mixin turns `+` and `*` into such calls.
#
# Follow `np.tanh(x) * x + 1` by hand. Python evaluates it in the usual order, but each step returns
# a new node and computes nothing:
#
# | Python runs | and gets a node with the op | whose inputs are |
# |---|---|---|
# | `np.tanh(x)` | `tanh` | `x` |
# | that `* x` | `multiply` | the `tanh`, and `x` |
# | that `+ 1` | `add` | the `multiply`, and a new `constant` |
#
# The function returns only the last node. That is enough, since each node points at its inputs.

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
# read it. That is a *topological order*. Starting from the results, we never meet a node that
# nothing needs.
#
# In the small example, the visit to `add` must first visit `multiply`, which must first visit
# `tanh`, which must first visit `x`. That has no inputs, so it is listed first, as `v0`. Then
# `tanh` is `v1`. Next, `multiply` asks for `x` again, finds it listed, and becomes `v2`. The
# constant is `v3`, and `add` is `v4`.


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
# Each node becomes one statement. For the small example:
#
# ```c
# size_t i = get_global_id(0);
# float v0 = in_0[i];
# float v1 = tanh(v0);
# float v2 = v1 * v0;
# float v3 = 1.0f;
# float v4 = v2 + v3;
# out_0[i] = v4;
# ```
#
# Only inputs and results touch an array: that is the fusion. The variables `v0` to `v4` each hold
# one number, so the driver's compiler can keep them in registers. No work item reads what another
# writes, so they may run in any order, or all at once.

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
# `USE_HOST_PTR` lets that be the array's own. Building is slow, so do it once. Compiling while the
# program runs, and keeping the result for later calls, is called *just-in-time* compilation, or
# JIT.
#
# Note which lines run when. The tracing and the building happen once, in `jit`. Each call runs only
# `run`, and never enters `lstm_cell` again.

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
# A transpose moves no numbers. It is the same memory, with a note that says to read it down the
# columns. Our kernel never sees that note. It reads position `i` of each array, and so it pairs the
# wrong elements:
#
# ```text
# in memory          1 2 3 4
#
# x is      1 2      x.T is    1 3
#           3 4                2 4
#
# x + x.T   2 5      but the   2 4
# is        5 8      kernel    6 8
#                    gives
# ```
#
# It knows nothing of strides, shapes or dtypes, and it has no answer to a sum or a matrix product.
# It does not even say so. The rest of the course is about those things.
#
# ## Predict, then run
#
# How many nodes does `in_order` list for each function? Count the input too.
#
# 1. `shared`, which computes `np.exp(x)` once and uses it twice.
# 2. `repeated`, which writes `np.exp(x)` twice.
# 3. `wasteful`, which computes something that it never uses.


# %%
def shared(x):
    e = np.exp(x)
    return [e * e]


def repeated(x):
    return [np.exp(x) * np.exp(x)]


def wasteful(x):
    np.tanh(x)
    return [-x]


for function in (shared, repeated, wasteful):
    print(function.__name__, [node.op for node in in_order(trace(function, 1))])

# %% [markdown]
# **Answers.**
#
# 1. Three. Both operands of the product are the same object, which is listed once.
# 2. Four. Each call makes a new node, and nothing notices that the two are equal. A real compiler
#    has a pass for that, *common subexpression elimination*.
# 3. Two. The `tanh` node is made, but no result leads to it. So this fuser gets *dead code
#    elimination* for free. You will write both passes in lesson 5.
#
# ## Read next
#
# - Klöckner and others, *PyCUDA and PyOpenCL: A Scripting-Based Approach to GPU Run-Time Code
#   Generation* (2012). The library used here, and the case for writing kernels while a program
#   runs.
# - Frostig, Johnson and Leary, *Compiling Machine Learning Programs via High-Level Tracing* (2018).
#   A short paper on JAX, which starts from the same idea as this file.
#
# ## Explore
#
#     minifuser explore lstm_cell --step kernels
#
# ## To try
#
# 1. Add `np.sqrt` and `np.maximum`. What does OpenCL's `fmax` do with a NaN, and what does NumPy?
# 2. The constant 1 appears many times in the kernel. Make `in_order` merge equal nodes.
