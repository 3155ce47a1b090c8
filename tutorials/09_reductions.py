# %% [markdown]
# # 9. Reductions
#
# **Softmax needs a whole row before it can finish one element. How can that be one kernel?**
#
# Let a work item own a *row*, and not an element. Here is a softmax on the LSTM cell's output, as a
# language model would have it.

# %%
import numpy as np

import minifuser as mf
from minifuser_course import median_seconds, show
from minifuser_viz import draw


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def predict(cx, i, f, g, o):
    cy = cx * mf.sigmoid(f) + mf.sigmoid(i) * np.tanh(g)
    return softmax(np.tanh(cy) * mf.sigmoid(o))


gates = list(np.random.default_rng(0).standard_normal((5, 1024, 1024), np.float32))
compilation = mf.explain(predict, *gates)
print(len(compilation.kernels), "kernel")
show(draw(compilation, step="fuse"), "09_softmax")

# %% [markdown]
# ## Passes over the row
#
# The kernel makes one *pass* over its row for each reduction that needs the one before, and one
# more to store. It keeps no array in between, and computes the elements again each time. In Python:


# %%
def one_work_item(row, out):
    largest = -np.inf
    for j in range(len(row)):
        largest = max(largest, row[j])
    total = 0
    for j in range(len(row)):
        total += np.exp(row[j] - largest)
    for j in range(len(row)):
        out[j] = np.exp(row[j] - largest) / total


x = gates[0]
one_work_item(x[0], out := np.empty_like(x[0]))
print("It agrees with NumPy:", np.allclose(out, softmax(x[0])))

# %% [markdown]
# Only the first pass waits for memory. The others find the row in the cache. Here are the same
# passes in a real kernel, under the plain schedule. The one that is timed is tuned (see lesson 12):
# it caches the row's exponentials, and so computes each only once.

# %%
plain = mf.jit(softmax, options=mf.Options(schedule="plain"))
source = mf.explain(plain, x).kernels[0].source
print(source[source.index("// Each work item") :])
for name, function in [("NumPy", softmax), ("one kernel", mf.jit(softmax))]:
    print(f"{name:>10}: {median_seconds(function, x) * 1000:.2f} ms")

# %% [markdown]
# A `float16` is a vector, whose floats are its *lanes*. Each lane takes its own share of the row.
# After a loop, the lines with `.s89ab...` swap lanes and combine them, until every lane holds the
# whole row's result. That is called a *horizontal reduction*.
#
# ## Adding up is not simple
#
# What is `add_compensated` for? Once a running total is large, each small term loses its last
# digits. So the kernel adds in blocks, and carries what was lost on to the next.

# %%
tenths = np.full(1 << 22, 0.1, np.float32)
totals = {
    "exact": float(tenths[0]) * tenths.size,
    "one by one": np.cumsum(tenths)[-1],
    "minifuser": mf.jit(np.sum)(tenths),
}
for name, total in totals.items():
    print(f"{name:>10}: {total:,.1f}")

# %% [markdown]
# ## The limit
#
# A work item that owns a row cannot also own a column. Reductions along different axes need
# different kernels, and something has to be stored between them.

# %%
for decision in mf.explain(lambda x: softmax(x).sum(axis=0), x).decisions:
    if decision.is_refusal:
        print(decision)

# %% [markdown]
# ## Explore
#
#     minifuser explore softmax --step kernels --schedule plain
#
# ## Exercise `reduction_kernel`
#
# Generate `one_work_item`, in OpenCL, for any group that reduces its rows.
