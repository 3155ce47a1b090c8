"""All of GPT-2, small and with random weights. `minifuser generate` runs it with real ones."""

import math

import numpy as np

BLOCK = 64  # Texts are padded to a multiple of this, so that one plan serves 64 tokens in a row.


def linear(x, p):
    return x @ p["weight"] + p["bias"]


def layer_norm(x, p):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * p["weight"] + p["bias"]


def softmax(x):
    e = np.exp(x - np.amax(x, axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def attention(x, p, heads):
    length, width = x.shape
    q, k, v = np.moveaxis(linear(x, p["c_attn"]).reshape(length, 3, heads, -1), 0, 2)
    scores = q @ k.swapaxes(1, 2) / math.sqrt(width // heads)
    is_past = np.arange(length)[:, None] >= np.arange(length)
    mixed = softmax(np.where(is_past, scores, -np.inf)) @ v
    return linear(mixed.swapaxes(0, 1).reshape(length, width), p["c_proj"])


def gpt2(tokens, last, p, heads):
    """A score for each token that may follow `tokens[last]`. Later ones are only padding."""
    x = p["wte"]["weight"][tokens] + p["wpe"]["weight"][: len(tokens)]
    for layer in p["h"].values():
        x = x + attention(layer_norm(x, layer["ln_1"]), layer["attn"], heads)
        hidden = gelu(linear(layer_norm(x, layer["ln_2"]), layer["mlp"]["c_fc"]))
        x = x + linear(hidden, layer["mlp"]["c_proj"])
    return p["wte"]["weight"] @ layer_norm(x[last], p["ln_f"])


def continuation(model, prompt, p, heads):
    """Yield the likeliest next token, again and again. `model` is `gpt2`, jitted or not."""
    context = len(p["wpe"]["weight"])
    tokens = np.pad(prompt, (0, context - len(prompt)))
    for length in range(len(prompt), context):
        padded = tokens[: math.ceil(length / BLOCK) * BLOCK]
        tokens[length] = model(padded, length - 1, p, heads).argmax()
        yield int(tokens[length])


def random_weights(random, layers, width, vocabulary, context):
    """Under the names that the real ones have: `h.0.ln_1.bias` is `p["h"]["0"]["ln_1"]["bias"]`."""

    def noise(*shape):
        return 0.02 * random.standard_normal(shape, np.float32)

    def dense(rows, columns):
        return {"weight": noise(rows, columns), "bias": noise(columns)}

    def norm():
        return {"weight": 1 + noise(width), "bias": noise(width)}

    def layer():
        attn = {"c_attn": dense(width, 3 * width), "c_proj": dense(width, width)}
        mlp = {"c_fc": dense(width, 4 * width), "c_proj": dense(4 * width, width)}
        return {"ln_1": norm(), "attn": attn, "ln_2": norm(), "mlp": mlp}

    tables = {"wte": {"weight": noise(vocabulary, width)}, "wpe": {"weight": noise(context, width)}}
    return tables | {"h": {str(number): layer() for number in range(layers)}, "ln_f": norm()}


def inputs(random):
    p = random_weights(random, layers=2, width=128, vocabulary=1000, context=BLOCK)
    return [random.integers(0, 1000, BLOCK), 40, p, 2]
