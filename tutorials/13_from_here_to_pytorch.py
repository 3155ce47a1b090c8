# %% [markdown]
# # 13. From here to PyTorch
#
# **Can you now read what a production compiler prints?**
#
# PyTorch's JIT has the IR that minifuser's is modelled on. This is what `print(fn.graph)` gives for
# an LSTM cell, less its comments. You do not need PyTorch to go on.

# %%
import numpy as np

import minifuser as mf
from minifuser_course import show
from minifuser_viz import draw

GRAPH = """
graph(%cx.1 : Tensor,
      %hx.1 : Tensor,
      %w.1 : Tensor):
  %7 : int = prim::Constant[value=4]()
  %8 : int = prim::Constant[value=1]()
  %5 : Tensor = aten::t(%w.1)
  %6 : Tensor = aten::mm(%hx.1, %5)
  %9 : Tensor[] = aten::chunk(%6, %7, %8)
  %i.1 : Tensor, %f.1 : Tensor, %g.1 : Tensor, %o.1 : Tensor = prim::ListUnpack(%9)
  %16 : Tensor = aten::sigmoid(%f.1)
  %17 : Tensor = aten::mul(%cx.1, %16)
  %19 : Tensor = aten::sigmoid(%i.1)
  %21 : Tensor = aten::tanh(%g.1)
  %22 : Tensor = aten::mul(%19, %21)
  %cy.1 : Tensor = aten::add(%17, %22, %8)
  %26 : Tensor = aten::tanh(%cy.1)
  %28 : Tensor = aten::sigmoid(%o.1)
  %29 : Tensor = aten::mul(%26, %28)
  %31 : (Tensor, Tensor) = prim::TupleConstruct(%29, %cy.1)
  return (%31)
"""
cell = mf.from_torchscript(GRAPH)
random = np.random.default_rng(0)
inputs = [random.standard_normal(shape, np.float32) for shape in [(64, 32), (64, 32), (128, 32)]]
compilation = mf.explain(cell, *inputs)
print("Kernels:", len(compilation.kernels), "Library calls:", len(compilation.library_calls))
show(draw(compilation), "13_torchscript")

# %% [markdown]
# Values, nodes, symbols and attributes are as you know them. `aten::` ops compute, and `prim::` ops
# are the language around them. Two things differ. Axes and such are inputs, made by
# `prim::Constant`. And the types say only `Tensor`, until a call shows PyTorch more.
#
# ## The same text, another meaning
#
# minifuser reads TorchScript source too. An op's name does not settle what it computes.

# %%
module = mf.script("def forward(self, x): return x.var(), x.int() / 2")
x = np.arange(4, dtype=np.float32)
variance, halves = module(x)
print("PyTorch's meaning:", variance, halves.dtype)
print("NumPy's meaning:  ", x.var(), (x.astype(np.int32) / 2).dtype)

# %% [markdown]
# ## What production fusers add
#
# | here | there |
# |---|---|
# | a trace is one straight line | `prim::If` and `prim::Loop` are nodes, or the graph is broken |
# | a plan for each shape | sizes can be symbols, with guards on how they relate |
# | `@` uses the vector units | it uses a GPU's matrix units (*tensor cores*), on 16 bits or fewer |
# | rules pick a schedule | several are built and timed, which is *autotuning* |
# | NumPy's very bits | sums are reordered and ops are merged, for speed |
# | vertical merges in program order, then horizontal | they are ranked by a score |
#
# ## The order of merges
#
# That last row is within your reach. One merge can rule out another. Below, `scaled` could join
# the sum along rows or the sum down columns, but not both. The fuser takes the first that it comes
# to.


# %%
def two_ways(x, y):
    row_sums = x.sum(1, keepdims=True)
    scaled = y * row_sums
    return scaled.sum(0)


x, y = random.standard_normal((2, 512, 512), np.float32)
for label, forbid in [
    ("as it comes", []),
    ("with that merge forbidden", [("row_sums", "scaled")]),
]:
    compilation = mf.explain(mf.jit(two_ways, options=mf.Options(forbid=forbid)), x, y)
    stored = [str(node.outputs[-1]) for node in compilation.steps[-1].graph.nodes[:1]]
    print(f"{label}: it stores {stored[0]}, and moves {compilation.steps[-1].bytes_moved:,} bytes")

# %% [markdown]
# ## Explore
#
#     minifuser explore script_gru
#
# To see a graph of your own, paste it into a file that ends in `.ir`, and explore that.
#
# ## Exercise `fusion_policy`
#
# The capstone. Choose the order of the merges, and beat the compiler.
