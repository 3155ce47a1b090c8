# %% [markdown]
# # 19. Attention
#
# **Attention compares every token with every other. Can it do so without storing the results?**
#
# Each token of a text has three vectors: a *query*, a *key* and a *value*. A query's *score* for a
# key is their dot product. Softmax turns a query's scores into weights, and the result is the
# weighted mean of the values. A model does this several times side by side, once for each *head*.

# %%
import sys
from pathlib import Path

import numpy as np

import minifuser as mf
from minifuser.loops import bound, cache, divide_last, online, split
from minifuser_course import nest_of, options_from, show, traffic_of
from minifuser_viz import draw


def attention(q, k, v):
    scores = q @ k.T
    e = np.exp(scores - scores.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True) @ v


# %% [markdown]
# With 8,192 tokens and heads 64 wide, `q`, `k` and `v` take 2 MiB each. But `scores` takes 256 MiB,
# and NumPy writes and reads several arrays of that size. We want one kernel that stores none.
#
# Softmax is in the way. It subtracts the row's maximum, because `exp(89)` is already too large for
# float32. So it seems to need three passes over the keys: for the maximum, for the sum, and for the
# product with `v`. We would have to keep a whole row of scores, or compute each score three times.
#
# ## Divide last
#
# For one query with the scores `s` and their maximum `m`, the result is
#
# ```text
#   sum(exp(s - m) / total * v)  =  sum(exp(s - m) * v) / total,    where total = sum(exp(s - m))
# ```
#
# On the right, the product does not wait for the total. Both sums now wait only for `m`.
#
# ## The online softmax
#
# Take the keys in blocks, and use the maximum *so far*. When it grows from `old` to `new`, all the
# terms so far are too large. But they are all too large by the same factor:
#
# ```text
#   exp(s - new)  =  exp(s - old) * exp(old - new)
# ```
#
# So one multiplication corrects a whole sum. By hand, with 2 in place of e to keep the numbers
# simple, for the scores 1, 2, 4, 3 and the values 8, 4, 2, 6, in blocks of two:
#
# | block | maximum | factor | total | weighted sum |
# |---|--:|--:|---|---|
# | 1, 2 | 2 | | 1/2 + 1 = 1.5 | 8/2 + 4 = 8 |
# | 4, 3 | 4 | 2^(2 - 4) = 1/4 | 1.5/4 + 1 + 1/2 = 1.875 | 8/4 + 2 + 6/2 = 7 |
#
# The result is 7 / 1.875. All at once, the weights are 1/8, 1/4, 1 and 1/2, with the same total and
# the same weighted sum. Nothing is approximated. This is the heart of *FlashAttention*:
#
# ```text
#                  keys and values, a block at a time -->
#                 +-------+-------+-------+-------+
#   a block of    | done  | done  |  now  |       |    kept for each query: the maximum,
#   queries       +-------+-------+-------+-------+    the total and the weighted sum
#   the next      |       another task            |
#                 +-------------------------------+    only the scores of "now" exist
# ```


# %%
def flash_attention(q, k, v, block=16):
    top = np.full((len(q), 1), -np.inf, np.float32)
    total, weighted = 0, 0
    for start in range(0, len(k), block):
        scores = q @ k[start : start + block].T
        new_top = np.maximum(top, scores.max(1, keepdims=True))
        factor, e = np.exp(top - new_top), np.exp(scores - new_top)
        total = total * factor + e.sum(1, keepdims=True)
        weighted = weighted * factor + e @ v[start : start + block]
        top = new_top
    return weighted / total


random = np.random.default_rng(0)
q, k, v = random.standard_normal((3, 512, 64), np.float32)
print("It is right:", np.allclose(flash_attention(q, k, v), attention(q, k, v), atol=1e-4))

# %% [markdown]
# ## As a schedule
#
# The fuser already makes attention one nest, with three passes over the keys `r`. Each pass
# computes the scores again, as a sum over `p`. The axis `x` runs along a value. Three
# transformations do what we did by hand. An accumulator or a tile needs a size that is known when
# the kernel is built. `bound(nest, "x", 16)` promises that `x` has at most 16 steps, and
# `nest.size("x")` says how many it has in this call.

# %%
naive = nest_of(attention, (2, 16), (64, 16), (64, 16))
print(naive)
scores = naive.reductions[0].inputs[0]  # The name of the value whose maximum is taken.

print("naive:      ", traffic_of(naive))
nest = divide_last(bound(naive, "x", 16))
print("divide last:", traffic_of(nest))
nest = online(split(nest, "r", 8), "r1")  # The passes take turns on each block of 8 keys.
print("online:     ", traffic_of(nest))
nest = cache(nest, scores)  # The first pass keeps the block's scores for the others.
print("cache:      ", traffic_of(nest))

# %% [markdown]
# `online` saves cache lines, since the later passes find the block's keys still in the cache. Then
# `cache` saves accesses, since each score is computed once.
#
# But each query still reads all of `k` and `v` for itself. Lesson 16 has the cure: use a number
# many times while it is near. If each of 16 lanes takes a query, one load of a key serves them all.
# `vectorise` does that, and so does `bind(nest, axis, "lanes")` for a loop of 16 steps.
# The lanes then read `q` down its columns, so it needs a panel. Those steps are left to you.
#
# Here is the compiler's own schedule, with a *causal mask*, by which a token sees only itself and
# the tokens before it. It skips the blocks that are masked completely.


# %%
def causal_attention(q, k, v):
    is_past = np.arange(q.shape[-2])[:, None] >= np.arange(k.shape[-2])
    scores = np.where(is_past, q @ k.mT / q.shape[-1] ** 0.5, -np.inf)
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True) @ v


compilation = mf.explain(mf.jit(causal_attention, options=mf.Options("cpu")), q, k, v)
show(draw(compilation, kernel=0, step=compilation.kernels[0].steps[-1].name), "19_blocks")

# %% [markdown]
# ## Predict, then run
#
# 1. What does `flash_attention` give if a query's whole first block of scores is `-inf`, as a mask
#    may make it? What should it give?
# 2. What happens if you `cache` the scores of the naive nest, without `online`?

# %%
one, keys = np.ones((1, 1), np.float32), np.float32([[-np.inf], [0]])
with np.errstate(invalid="ignore"):
    print("1.", flash_attention(one, keys, v[:2, :1], block=1), attention(one, keys, v[:2, :1]))
try:
    long = nest_of(attention, (16, 16), (100_000, 16), (100_000, 16))
    cache(bound(bound(long, "x", 16), "r", 100_000), scores)
except mf.MinifuserError as error:
    print("2.", error)

# %% [markdown]
# **Answers.**
#
# 1. NaN, from `-inf - -inf`, though the row has a good answer. The compiler's `online` starts from
#    the lowest finite number, and not from `-inf`.
# 2. It keeps a whole row of scores, so the memory grows with the text, until it no longer fits.
#    After `online` it keeps one block, however long the text is.
#
# ## The reward: GPT-2
#
# This is the whole of GPT-2. It gives a score to each token that may come next, and we take the
# best. The text is padded to 64 tokens, so that one compilation serves every step. Once you have
# started the exercise, the attention here runs on *your* schedule.


# %%
def gpt2(tokens, weights, layers, heads):
    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for h in (f"h.{layer}" for layer in range(layers)):
        qkv = linear(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn").reshape(len(x), 3, heads, -1)
        mixed = causal_attention(*np.moveaxis(qkv, 0, 2)).swapaxes(0, 1).reshape(x.shape)
        x = x + linear(mixed, f"{h}.attn.c_proj")
        y = linear(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        x = x + linear(y / 2 * (1 + np.tanh(0.79788456 * (y + 0.044715 * y**3))), f"{h}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


def write(model, prompt, count, *arguments):
    tokens = np.pad(prompt, (0, 64 - len(prompt)))
    for at in range(len(prompt), len(prompt) + count):
        tokens[at] = model(tokens, *arguments)[at - 1].argmax()
    return tokens[: len(prompt) + count].tolist()


try:
    options = options_from(Path("exercises", "attention_schedule.py"))
except mf.MinifuserError as reason:
    options = mf.Options()
    print(f"The compiler schedules attention itself: {reason}.")
fast_gpt2 = mf.jit(gpt2, options=options)

shapes = {"wte": (99, 64), "wpe": (64, 64), "ln_f": (64,), "h.0.ln_1": (64,), "h.0.ln_2": (64,)}
shapes |= {"h.0.attn.c_attn": (64, 192), "h.0.attn.c_proj": (64, 64)}
shapes |= {"h.0.mlp.c_fc": (64, 256), "h.0.mlp.c_proj": (256, 64)}
toy = {}
for name, shape in shapes.items():
    toy[f"{name}.weight"] = random.standard_normal(shape, np.float32) / 4
    toy[f"{name}.bias"] = np.zeros(shape[-1], np.float32)
written = write(fast_gpt2, [1, 2, 3], 8, toy, 1, 2)
print(written, "It agrees with NumPy:", written == write(gpt2, [1, 2, 3], 8, toy, 1, 2))
report = str(mf.explain(fast_gpt2, np.zeros(64, int), toy, 1, 2))
print("Kernels on your schedule:", report.count("variant   given"))

# %% [markdown]
# Random weights write nonsense. For English, run `pip install 'minifuser[gpt2]'`, and then this
# lesson with the argument `--real`. The first run downloads 353 MB.

# %%
if "--real" in sys.argv:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
    stored = load_file(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    real = {name.removeprefix("transformer."): array for name, array in stored.items()}
    prompt = tokenizer.encode("The best way to learn how a compiler works is").ids
    print(tokenizer.decode(write(fast_gpt2, prompt, 20, real, 6, 12)))

# %% [markdown]
# ## Read next
#
# - Milakov and Gimelshein, "Online Normalizer Calculation for Softmax", 2018. The rescaling rule.
# - Dao, Fu, Ermon, Rudra and Ré, "FlashAttention: Fast and Memory-Efficient Exact Attention with
#   IO-Awareness", NeurIPS 2022. The rule, with tiles, on a GPU.
#
# ## Explore
#
#     minifuser explore attention --step kernels
#
# Press `→` to go through the steps of the compiler's own schedule, and `t` to time each.
#
# ## Exercise `attention_schedule`
#
# The last capstone: schedule attention, with any mask and any number of heads. It is graded by its
# values, the bytes that it moves, and its peak memory. Then run this lesson again.
