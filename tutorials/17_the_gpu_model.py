# %% [markdown]
# # 17. The GPU model
#
# **A GPU has thousands of threads. How do they add up one row together?**
#
# You need no GPU for this lesson. We count on a model, and any OpenCL device can run the kernels.
#
# ## Workers, warps and work groups
#
# A CPU has a few fast cores. A GPU has thousands of slow threads, in three levels:
#
# ```text
#   launch --+-- work group 0 --+-- warp 0: workers  0 to 31  --+
#            |                  +-- warp 1: workers 32 to 63  --+-- local memory
#            +-- work group 1 ...
#   all of them share the global memory, which holds the arrays
# ```
#
# | minifuser | OpenCL | CUDA | what they share |
# |---|---|---|---|
# | worker | work item | thread | nothing: each has its own registers |
# | warp | sub-group | warp | each instruction: 32 workers run it at the same moment |
# | task | work group | thread block | a small, fast *local memory*. CUDA calls it shared memory. |
#
# The workers of one group can wait for one another. Different groups cannot: they may run in any
# order, and one may end before another starts. Only the end of a launch waits for all of them.
#
# ## Coalescing
#
# When a warp loads, its 32 workers each ask for an address. Memory answers in *transactions* of 32
# bytes, which hold 8 float32 neighbours. Requests that fall in one transaction are *coalesced*:
# they are served together.
#
# ```text
#   neighbours read neighbours           each worker reads its own row
#   [0 1 2 3 4 5 6 7][8 9 ...            [0 . . . . . . .]
#                                        [1 . . . . . . .]
#   32 workers, 4 transactions            ...               32 workers, 32 transactions
# ```
#
# On a CPU, one core should read neighbours *one after another*. On a GPU, neighbouring workers
# should read neighbours *at the same moment*. So a good CPU schedule is often a bad GPU schedule.
#
# By hand: `x.sum(1)` of a 64 by 64 matrix reads 4,096 numbers. If each worker sums a row, each load
# is a transaction, and the 64 results take 8 more: 4,104. If a warp shares a row, the loads take
# 4,096 / 8 = 512. Each result is then stored alone, so the total is 576.

# %%
import warnings

import numpy as np
import pyopencl as cl

import minifuser as mf
from minifuser.loops import bind, reorder, split, stage
from minifuser_course import nest_of, opencl_queue, show, traffic_of
from minifuser_viz import draw


def worker_for_each_result(nest):
    return bind(bind(split(nest, "i", 32), "i1", "task"), "i", "worker")


def workers_share_a_result(nest):
    return bind(split(bind(nest, "i", "task"), "r", 32), "r", "worker")


row_sums = nest_of(lambda x: x.sum(1), (64, 64), device="gpu")
for schedule in (worker_for_each_result, workers_share_a_result):
    print(schedule(row_sums))
    print(traffic_of(schedule(row_sums)).fetches, "transactions\n")

# %% [markdown]
# ## A tree in local memory
#
# The second schedule leaves each worker with a part of the sum. `sum_of_workers` has to add those
# up. One worker could do it in 31 steps, while the others wait. A *tree reduction* takes 5 rounds.
# Each worker puts its part in local memory. Then, in each round, the lower half of the workers add
# the upper half's numbers to their own. With 8 workers:
#
# ```text
#   slot       0   1   2   3   4   5   6   7
#   at first   3   1   4   1   5   9   2   6
#   gap 4      8  10   6   7                    slot[w] += slot[w + 4], for w < 4
#   gap 2     14  17                            slot[w] += slot[w + 2], for w < 2
#   gap 1     31                                slot[w] += slot[w + 1], for w < 1
# ```
#
# ## Barriers and races
#
# In the second round, worker 0 reads slot 2, which worker 2 wrote in the first. What if worker 2 is
# late? Two accesses *race* if they touch one place, at least one of them writes, and nothing puts
# them in order. The result then depends on luck. A *barrier* gives the order: no worker goes past
# it until all workers of the group have reached it.
#
# Here each worker is a Python generator, and `yield` is the barrier. Between barriers we let the
# workers run in a random order, as a device may.


# %%
def tree(worker, slots, has_barriers):
    gap = len(slots) // 2
    while gap:
        if worker < gap:
            slots[worker] += slots[worker + gap]
        if has_barriers:
            yield  # Outside the `if` above: a barrier that some workers miss may hang the device.
        gap //= 2


def run_group(has_barriers, seed):
    slots, random = [3, 1, 4, 1, 5, 9, 2, 6], np.random.default_rng(seed)
    workers = [tree(worker, slots, has_barriers) for worker in range(8)]
    while workers:
        random.shuffle(workers)
        workers = [each for each in workers if next(each, "ended") != "ended"]
    return slots[0]


for has_barriers in (True, False):
    print(f"barriers={has_barriers}:", [run_group(has_barriers, seed) for seed in range(10)])

# %% [markdown]
# A racy kernel may pass a test a thousand times, and fail on another device. So minifuser's
# interpreter does not rely on luck. It notes who touched each place since the last barrier, and
# refuses any race. `traffic_of` runs that check too.
#
# ## The same in OpenCL
#
# `__local` declares an array that the group shares. The launch gives two sizes: all the workers,
# and the workers in one group.

# %%
SOURCE = """
__kernel void row_sums(__global const float *x, __global float *sums, int length)
{
    __local float slots[32];
    int row = get_group_id(0), worker = get_local_id(0);
    float part = 0;
    for (int r = worker; r < length; r += 32) part += x[row * length + r];
    slots[worker] = part;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int gap = 16; gap > 0; gap /= 2) {
        if (worker < gap) slots[worker] += slots[worker + gap];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (worker == 0) sums[row] = slots[0];
}
"""
warnings.simplefilter("ignore", cl.CompilerWarning)
queue = opencl_queue()
x, sums = np.random.default_rng(0).standard_normal((500, 1000), np.float32), np.empty(500, "f4")
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
buffers = [cl.Buffer(queue.context, flags, hostbuf=each) for each in (x, sums)]
cl.Program(queue.context, SOURCE).build().row_sums(
    queue, (500 * 32,), (32,), *buffers, np.int32(1000)
)
cl.enqueue_copy(queue, sums, buffers[1])
print("It is right:", np.allclose(sums, x.sum(1), atol=1e-3))

# %% [markdown]
# The compiler writes the same kernel from `bind(nest, "r", "worker")`. Here is its own GPU schedule
# at work, with fewer workers so that you can see them.


# %%
def row_sums(x):
    return x.sum(1)


jitted = mf.jit(row_sums, options=mf.Options(schedule="gpu"))
show(draw(mf.explain(jitted, x), kernel=0), "17_workers")

# %% [markdown]
# ## Predict, then run
#
# 1. Which of our two schedules needs fewer transactions for the *column* sums, `x.sum(0)`?
# 2. In `a + b.T`, let neighbouring workers take neighbours along `j`. How many transactions do two
#    arrays of 32 by 32 need? What if the group first copies its tile of `b` to local memory?

# %%
column_sums = nest_of(lambda x: x.sum(0), (64, 64), device="gpu")
for schedule in (worker_for_each_result, workers_share_a_result):
    print("1.", schedule.__name__, traffic_of(schedule(column_sums)).fetches)

nest = nest_of(lambda a, b: a + b.T, (32, 32), (32, 32), device="gpu")
nest = reorder(split(split(nest, "i", 32), "j", 32), "i1", "j1", "i", "j")
nest = bind(bind(bind(nest, "i1", "task"), "j1", "task"), "j", "worker")
print("2.", traffic_of(nest).fetches, "and", traffic_of(stage(nest, "in_1", inside="j1")).fetches)

# %% [markdown]
# **Answers.**
#
# 1. Now a worker for each result wins, by 520 to 4,160. Neighbouring results are neighbours in
#    memory. The rule is not "share a row", but "put the workers on the contiguous axis".
# 2. 128 for `a`, 128 for the result and 1,024 for `b`: 1,280. With the copy it is 384. The workers
#    copy `b` along its rows, wait at a barrier, and then read the copy down its columns.
#
# ## Read next
#
# - Harris, "Optimizing Parallel Reduction in CUDA", NVIDIA, 2007. Seven versions of this tree.
# - Volkov and Demmel, "Benchmarking GPUs to Tune Dense Linear Algebra", SC 2008. Lesson 16's
#   register tile, on a GPU.
#
# ## Explore
#
#     minifuser explore softmax --step kernels --schedule gpu
#
# Press `→` to go through the steps of the compiler's own schedule, and `t` to time each.
#
# ## Exercise `tree_reduction`
#
# Write the rounds of a tree for any number of workers, with no race. It then runs in a kernel.
#
# ## Exercise `gpu_schedule`
#
# Schedule any reduction of a matrix so that its loads coalesce, whatever the layout.
