# %% [markdown]
# # 18. Searching for a schedule
#
# **In lesson 16 the tile was 6 by 4. Who should choose such numbers, and how?**
#
# The best numbers depend on the product's sizes and on the device. A library has experts who choose
# them for each CPU. A compiler meets new programs every day, so it can *search* instead. A program
# that does so is an *autotuner*, and it has three parts:
#
# ```text
#   search space ---> search ---- a setting ----> cost model, or a real run
#   what may be        what to                    how slow is it?
#   chosen             try next <---- a cost -----+
# ```
#
# ## The search space
#
# Take the schedule of lesson 16, and make its numbers into *knobs*. A register tile has some `rows`
# and some `vectors`, and a task has some `tiles`, one below another. A *setting* gives each knob a
# value. Every setting computes the right answer, so a search can only be slow, and never wrong.

# %%
import itertools
import math
from random import Random

import numpy as np
from matplotlib.figure import Figure

import minifuser as mf
from minifuser.loops import bind, reorder, split, stage, vectorise
from minifuser_course import median_seconds, show

CHOICES = {"rows": range(1, 17), "vectors": range(1, 7), "tiles": range(1, 25)}
SPACE = [dict(zip(CHOICES, x, strict=True)) for x in itertools.product(*CHOICES.values())]
print(len(SPACE), "settings")


def product_with(rows, vectors, tiles):
    def schedule(nest):
        nest = split(split(nest, "i", rows * tiles), "i", rows)
        nest = vectorise(split(nest, "j", 16 * vectors), "j")
        nest = reorder(split(nest, "p", 64), "i1", "j1", "p1", "i2", "p", "i", "j2", "j")
        nest = bind(bind(nest, "i1", "task"), "j1", "task")
        return stage(bind(bind(nest, "i", "unrolled"), "j2", "unrolled"), "in_1", inside="p1")

    return mf.jit(np.matmul, options=mf.Options(replace={"schedule": schedule}, products="kernel"))


# %% [markdown]
# To build and time one kernel takes about half a second. So to try them all would take 20 minutes,
# for one shape. Real spaces have billions of settings.
#
# ## A cost model
#
# A *cost model* estimates the time without running anything. It need not be accurate. It only has
# to put better settings before worse ones. Ours counts cycles, from the inside out.
#
# **One step of a tile.** A core does 2 multiply-adds and 2 loads in a cycle, at the same time, so
# the slower of the two sets the pace. A sum is ready only after 4 cycles, so no step is faster than
# that. A tile that needs more registers than there are pays for each one that is missing.
#
# | tile | multiply-adds / 2 | loads / 2 | cycles | cycles for each sum |
# |---|--:|--:|--:|--:|
# | 1 by 1 | 0.5 | 1 | 4 | 4 |
# | 2 by 2 | 2 | 2 | 4 | 1 |
# | 6 by 4 | 12 | 5 | 12 | 0.5 |
#
# **One task.** For each term of the sum, it takes a step in each tile, and copies a row of the
# panel, at 8 cycles a vector. With 8 tiles of 6 by 4 and 10 terms, that is 10 * (8 * 12 + 32) =
# 1,280 cycles. More tiles share the cost of the copy, but make fewer tasks.
#
# **All the tasks.** Such a task covers 48 rows, so 100 rows need 3 tasks. The third is nearly
# empty, but takes as long. Two cores need 2 rounds for 3 tasks: 2,560 cycles.

# %%
SIZE, CORES, REGISTERS = 400, 4, 32


def cost(setting):
    rows, vectors, tiles = setting.values()
    missing = max(rows * vectors + vectors + 1 - REGISTERS, 0)
    step = max(rows * vectors / 2, (rows + vectors) / 2, 4) + 2 * missing
    tasks = math.ceil(SIZE / (rows * tiles)) * math.ceil(SIZE / (16 * vectors))
    return math.ceil(tasks / CORES) * SIZE * (tiles * step + 8 * vectors)


best = min(SPACE, key=cost)
print("The model's best is", best)
excess = np.reshape([cost(each) / cost(best) for each in SPACE], (16, 6, 24)).min(axis=2)
figure = Figure(figsize=(6.5, 3), layout="constrained")
axes = figure.add_subplot(xlabel="rows", ylabel="vectors")
image = axes.imshow(excess.T, origin="lower", extent=(0.5, 16.5, 0.5, 6.5), vmax=2.5)
figure.colorbar(image, label="cost, as a multiple of the best")
show(figure, "18_landscape")

# %% [markdown]
# The good tiles lie in a curved valley. Below it, the sums wait for one another. Above it, they
# spill. And its floor is rough, because of all the rounding up.
#
# ## The search
#
# This model is so cheap that we could try every setting. A real run is not, and nor is a model that
# has been learned from data. So a search has a *budget*: the number of costs that it may ask for.
#
# *Random search* only *explores*: it learns nothing from what it has seen. *Hill climbing* only
# *exploits*: it moves one knob by one step while that helps. It stops in a *local minimum*, where
# no single move is better. A good search does some of each.


# %%
def random_search(budget, random):
    return min(random.sample(SPACE, budget), key=cost)


def hill_climbing(setting):
    while True:
        moves = [{**setting, knob: setting[knob] + by} for knob in CHOICES for by in (-1, 1)]
        allowed = [each for each in moves if all(each[knob] in CHOICES[knob] for knob in each)]
        if cost(move := min(allowed, key=cost)) >= cost(setting):
            return setting
        setting = move


searches = {
    "30 at random": lambda random: random_search(30, random),
    "climb from anywhere": lambda random: hill_climbing(random.choice(SPACE)),
    "30 at random, then climb": lambda random: hill_climbing(random_search(30, random)),
}
for name, search in searches.items():
    mean = np.mean([cost(search(Random(seed))) for seed in range(100)])
    print(f"{name}: {mean / cost(best) - 1:.0%} over the best, on average")

# %% [markdown]
# ## Is the model right?
#
# A search finds the best setting *of the model*, and it finds the model's mistakes too. Ours knows
# nothing of caches, and its CPU may not be yours. So autotuners use a model to pick a few
# candidates, and then time those. Let us time its favourite, and three others.

# %%
x, w = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
others = [dict(zip(CHOICES, each, strict=True)) for each in [(6, 4, 8), (2, 2, 8), (1, 1, 1)]]
for setting in (best, *others):
    seconds = median_seconds(product_with(**setting), x, w)
    print(f"{setting}: {cost(setting) / cost(best):.1f} times the cycles, {seconds * 1000:.1f} ms")

# %% [markdown]
# Expect the order to agree for settings that are far apart, and not always for close ones. A timing
# is noisy too, so take a median, and do not trust a gain of a few percent.
#
# minifuser's own schedules use rules and no search, because its first call must be quick. Search
# pays when one kernel will run for hours.
#
# ## Predict, then run
#
# 1. AVX2 has room for only 8 of our vectors. Which tile does the model choose then?
# 2. With 64 cores, does a task get larger or smaller?

# %%
CORES, REGISTERS = 4, 8
print("1.", min(SPACE, key=cost))
CORES, REGISTERS = 64, 32
print("2.", min(SPACE, key=cost))

# %% [markdown]
# **Answers.**
#
# 1. One with 6 sums, since the loads need the other 2 registers. That is 6 by 1.
# 2. Smaller: 80 rows by 16 columns, where it was 100 by 80. Every core needs a task. The tile is
#    less square, so it loads more, but an idle core would cost more still.
#
# ## Read next
#
# - Adams and others, "Learning to Optimize Halide with Tree Search and Random Programs", SIGGRAPH
#   2019. A beam search, with a cost model that is learned.
# - Zheng and others, "Ansor: Generating High-Performance Tensor Programs for Deep Learning", OSDI
#   2020. It makes the search space by itself, and searches it by evolution.
#
# ## Explore
#
#     minifuser explore matmul --step kernels
#
# Press `→` to go through the steps of the compiler's own schedule, and `t` to time each.
#
# Add `--course .` once you have started either exercise. The product's schedule is then searched.
#
# ## Exercise `cost_model`
#
# Write the model for any sizes and any CPU.
#
# ## Exercise `autotuner`
#
# Write a search that comes within 4% of the best setting, with a budget of 150.
