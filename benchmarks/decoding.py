"""GPT-2, one token at a time, with a cache of keys and values. Use an idle machine."""

import statistics
import time

import numpy as np

import minifuser as mf
from language_model import CONTEXT, HEADS, LAYERS, PROMPT, VOCABULARY, WIDTH
from minifuser_tui.examples.gpt2 import gelu, layer_norm, linear, random_weights, softmax

TOKENS, TURN, ROOM = 60, 10, 512


def next_scores(token, at, p, attend):
    x = p["wte"]["weight"][token] + p["wpe"]["weight"][at]
    for number, layer in enumerate(p["h"].values()):
        mixed = linear(layer_norm(x, layer["ln_1"]), layer["attn"]["c_attn"])
        q, k, v = mixed.reshape(3, HEADS, 1, -1)
        x = x + linear(attend(number, q / 8, k, v).reshape(-1), layer["attn"]["c_proj"])
        hidden = gelu(linear(layer_norm(x, layer["ln_2"]), layer["mlp"]["c_fc"]))
        x = x + linear(hidden, layer["mlp"]["c_proj"])
    return p["wte"]["weight"] @ layer_norm(x, p["ln_f"])


def fixed_cache(token, at, p, cache):
    def attend(layer, q, k, v):
        keys, values = cache[layer]
        keys[:, at], values[:, at] = k[:, 0], v[:, 0]
        return softmax(np.where(np.arange(ROOM) <= at, q @ keys.mT, -np.inf)) @ values

    return next_scores(token, at, p, attend), cache


def growing_cache(token, at, p, cache):
    grown = []

    def attend(layer, q, k, v):
        keys, values = (np.concatenate(two, 1) for two in zip(cache[layer], (k, v), strict=True))
        grown.append((keys, values))
        return softmax(q @ keys.mT) @ values

    return next_scores(token, at, p, attend), grown


def generate(step, p, length):
    """Yields each token, and the seconds that it took."""
    shape = (HEADS, length, WIDTH // HEADS)
    token, cache = 0, [[np.full(shape, 0.1, np.float32) for _ in "kv"] for _ in range(LAYERS)]
    for at in range(PROMPT, ROOM):
        start = time.perf_counter()
        scores, cache = step(token, at, p, cache)
        token = int(scores.argmax())
        yield token, time.perf_counter() - start


def main():
    p = random_weights(np.random.default_rng(0), LAYERS, WIDTH, VOCABULARY, CONTEXT)
    print("\n| cache | NumPy, ms a token | median, over NumPy's | the first ten tokens, s |")
    print("|---|--:|--:|--:|")
    for step, length in ((fixed_cache, ROOM), (growing_cache, PROMPT)):
        texts = {generate(each, p, length): [] for each in (step, mf.jit(step))}
        for _ in range(TOKENS // TURN):
            for text, found in texts.items():
                time.sleep(0.2)  # BLAS's threads spin for a while.
                found += [next(text) for _ in range(TURN)]
        (plain_tokens, plain), (tokens, ours) = (zip(*x, strict=True) for x in texts.values())
        assert tokens == plain_tokens
        each = statistics.median(plain)
        ratio = statistics.median(ours) / each
        print(f"| `{step.__name__}` | {1000 * each:.1f} | {ratio:.2f} | {sum(ours[:TURN]):.1f} |")


if __name__ == "__main__":
    main()
