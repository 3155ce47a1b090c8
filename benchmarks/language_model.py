"""The GPT-2 example as a workload: distilgpt2's sizes, random weights, and 256 tokens."""

import importlib.util
import sys

import numpy as np

from minifuser_tui.examples import gpt2 as example

LAYERS, HEADS, WIDTH, VOCABULARY, CONTEXT, PROMPT = 6, 12, 768, 50_257, 1024, 256

# A second copy of the example's module, in which `np` can stand for jax.numpy or torch.
_spec = importlib.util.spec_from_file_location("gpt2_for_peers", example.__file__)
_for_peers = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_for_peers)


def leaves(nest):
    return [x for each in nest.values() for x in leaves(each)] if isinstance(nest, dict) else [nest]


def numbered(nest, places):
    """The same nest, with each array's place among the arguments in its stead."""
    return {
        k: numbered(x, places) if isinstance(x, dict) else next(places) for k, x in nest.items()
    }


def filled(nest, arrays):
    return {k: filled(x, arrays) if isinstance(x, dict) else arrays[x] for k, x in nest.items()}


_tiny = example.random_weights(np.random.default_rng(), LAYERS, 1, 1, 1)
PLACES = numbered(_tiny, iter(range(len(leaves(_tiny)))))


def make_arguments():
    random = np.random.default_rng(0)
    weights = example.random_weights(random, LAYERS, WIDTH, VOCABULARY, CONTEXT)
    return [random.integers(0, VOCABULARY, PROMPT), *leaves(weights)]


def gpt2(xp, tokens, *weights):
    """The engines pass arrays in a row, and the example takes them in dicts."""
    module = example
    if xp.__name__ != "numpy":
        module, _for_peers.np = _for_peers, xp
    return module.gpt2(tokens, len(tokens) - 1, filled(PLACES, weights), HEADS)


LANGUAGE_MODEL = {"gpt2": (gpt2, make_arguments)}
