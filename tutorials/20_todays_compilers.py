# %% [markdown]
# # 20. Graph breaks, and today's compilers
#
# **What does a compiler do with a program that is not one graph?**
#
# Real programs print, call libraries, and branch on their data. This last lesson follows one such
# program through minifuser and through `torch.compile`. Then it gives the names that other
# compilers use for what you have built. It runs without PyTorch too.
#
# ## A graph break
#
# A tracer has shapes but no numbers, so it cannot answer `if y.mean() > 0`. A compiler then has
# three choices:
#
# 1. **Refuse**, and ask for the program to be rewritten. JAX does, and so does `strict=True`.
# 2. **Put the branch in the graph.** TorchScript did, by compiling a subset of Python. Most real
#    programs did not fit that subset. PyTorch has deprecated TorchScript.
# 3. **Break the graph.** Compile the *regions* before and after the branch, and let Python run the
#    branch. minifuser and `torch.compile` do this, so they accept any program.
#
# ```text
#   compiled                 Python         compiled
#   y = tanh(x * w + 1)                 +-> y = y - y.mean() --+
#   y.mean() > 0        ---> if ... ----+                      +--> exp(y) * w
#                                       +----------------------+
# ```

# %%
import importlib.util
import warnings

import numpy as np

import minifuser as mf
from minifuser_course import show
from minifuser_viz import draw


def step(x, w):
    y = np.tanh(x * w + 1)
    if y.mean() > 0:
        y = y - y.mean()
    return np.exp(y) * w


def summary(compilation):
    for region in compilation.regions or [compilation]:
        moved = region.steps[-1].bytes_moved / 2**20
        print(f"    a graph with {len(region.kernels)} kernel(s), which moves {moved:.0f} MiB")
    for each in compilation.breaks:
        print("    a break:", each.fallback.cause)


warnings.simplefilter("ignore", mf.FallbackWarning)  # Each break is reported once, with its line.
x, w = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
print("It is right:", np.allclose(mf.jit(step)(x, w), step(x, w), atol=1e-4))
summary(mf.explain(step, x, w))

# %% [markdown]
# ## What a break costs
#
# Nothing fuses across a break. Every value that is needed later must be stored, and read again. On
# a GPU, Python must also wait for the device before it can branch. By hand, with arrays of 4 MiB:
#
# | region | reads | writes | MiB |
# |---|---|---|--:|
# | `y = tanh(x * w + 1)` | x, w | y | 12 |
# | `y.mean() > 0` | y | one bool | 4 |
# | `y = y - y.mean()` | y | the new y | 8 |
# | `exp(y) * w` | y, w | the result | 12 |
#
# That is 36 MiB, and the mean is computed twice, since no pass sees both regions. To remove the
# break, turn the branch into arithmetic. Here we subtract the mean, or else 0.


# %%
def whole_step(x, w):
    y = np.tanh(x * w + 1)
    return np.exp(y - np.maximum(y.mean(), 0)) * w


whole = mf.explain(whole_step, x, w)
summary(whole)
show(draw(whole), "20_one_graph")

# %% [markdown]
# The count takes each array once: 12 MiB, which the picture writes as 12.6 MB. A mean of everything
# needs a launch of its own, which reads `x` and `w` too. So 20 MiB really move, against 36.
#
# ## The same program in torch.compile
#
# `torch.compile` has three parts. *Dynamo* reads the function's bytecode, and records graphs with
# breaks between them. It also records *guards*: the conditions under which a graph may be used
# again, like our cache's key in lesson 10. *AOTAutograd* adds the backward graph, as in lesson 14.
# Then a *backend* compiles each graph. The default one is *Inductor*.
#
# A backend is only a function from a graph to something that can be called. So we can write one
# that prints what it is given. minifuser is a backend too.

# %%
if importlib.util.find_spec("torch"):
    import torch

    def torch_step(x, w):
        y = torch.tanh(x * w + 1)
        if y.mean() > 0:
            y = y - y.mean()
        return torch.exp(y) * w

    def printing_backend(module, example_inputs):
        targets = [node.target for node in module.graph.nodes if node.op.startswith("call")]
        print("a graph of", *(getattr(each, "__name__", each) for each in targets))
        return module.forward

    tensors = torch.from_numpy(x), torch.from_numpy(w)
    torch.compile(torch_step, backend=printing_backend)(*tensors)
    result = torch.compile(torch_step, backend="minifuser")(*tensors)
    print("It is right:", np.allclose(result.numpy(), step(x, w), atol=1e-4))
else:
    print("PyTorch is not installed. With it, this cell prints two graphs:")
    print("one of mul, add, tanh, mean and gt, and one of mean, sub, exp and mul.")

# %% [markdown]
# Dynamo makes two graphs where we made four. Its first graph runs up to the jump in the bytecode,
# and so includes the test. After the jump it traces all the rest of the function, once for each way
# that the branch goes. We cut at statements, which is simpler, but leaves less to fuse.
#
# ## Decompositions
#
# PyTorch has about 2,000 operators, and no backend wants to write them all. So most are
# *decomposed*: written in a few small ones. Without fusion that would be slow, since each small op
# would be a pass over memory. With fusion it costs almost nothing.


# %%
def in_small_ops(x):
    return 1 / (1 + np.exp(x * -1))


for function in (mf.sigmoid, in_small_ops):
    steps = mf.explain(lambda x, f=function: f(x), x).steps
    before, after = (each.bytes_moved >> 20 for each in (steps[0], steps[-1]))
    print(f"{function.__name__}: {before} MiB unfused, and {after} MiB fused")

# %% [markdown]
# ## Our names, and theirs
#
# | here | Inductor | XLA | TVM | tinygrad |
# |---|---|---|---|---|
# | tracing | Dynamo | JAX's tracing | importers | lazy tensors |
# | graph | FX graph | HLO | Relax | graph of UOps |
# | fusion group | fused scheduler node | fusion instruction | fused function | kernel |
# | loop nest | loop-level IR | inside its emitters | TensorIR | UOps with ranges |
# | schedule | tiling heuristics | emitters and tiling | schedule | OptOps |
# | search | max-autotune | autotuning | MetaSchedule | BEAM search |
# | memory planning | buffer reuse | buffer assignment | memory planning | memory planner |
# | it writes | Triton, or C++ | LLVM IR, or Triton | LLVM IR, CUDA, OpenCL | C-like source, PTX |
#
# Be careful with one word. In Inductor and in tinygrad, the *scheduler* decides what fuses, and in
# which order the kernels run. That is our fuser, and not our schedule.
#
# *Triton* is a language for one kernel. You write what one task does to a whole tile, and it calls
# that a *program*. Its compiler chooses the workers, the coalescing and the local memory. So you do
# the work of lesson 15, and it does that of lesson 17. Our `task` is its `tl.program_id`, and our
# short last block is its `mask`.
#
# *MLIR* is a kit for building compilers. Each IR is a *dialect*, and a program is *lowered* from
# one to the next. Our graph is like its `linalg` dialect, our loops are like `scf` and `affine`,
# our lanes like `vector`, and a schedule is like a program in its `transform` dialect.
#
# ## Predict, then run
#
# 1. `by_shape` branches on `len(x)`. Is that a graph break?
# 2. `np.where(test, a, b)` removes a break. What does it cost that `if` does not?


# %%
def by_shape(x):
    return np.tanh(x) * 2 if len(x) > 100 else x


def by_where(x):
    return np.where(x[0, 0] > 0, np.tanh(x), np.exp(x))


for function in (by_shape, by_where):
    print(function.__name__)
    summary(compilation := mf.explain(function, x))
    print("    its ops:", *(node.kind for node in compilation.steps[0].graph.nodes))

# %% [markdown]
# **Answers.**
#
# 1. No. Shapes are known when tracing, so the tracer takes the branch, and records only one side.
#    An array of another shape gets another graph.
# 2. Both sides are computed: the graph has `tanh` and `exp`. If one side is expensive and seldom
#    needed, the break is cheaper.
#
# ## Read next
#
# - Ansel and others, "PyTorch 2: Faster Machine Learning Through Dynamic Python Bytecode
#   Transformation and Graph Compilation", ASPLOS 2024. Dynamo and Inductor.
# - Tillet, Kung and Cox, "Triton: An Intermediate Language and Compiler for Tiled Neural Network
#   Computations", MAPL 2019.
# - Chen and others, "TVM: An Automated End-to-End Optimizing Compiler for Deep Learning", OSDI
#   2018.
# - Lattner and others, "MLIR: Scaling Compiler Infrastructure for Domain Specific Computation", CGO
#   2021.
#
# ## Explore
#
#     minifuser explore transformer_block
#
# You have now met every step that it shows.
#
# ## Exercise `decompose`
#
# Write six ops in smaller ones, and keep every NaN.
