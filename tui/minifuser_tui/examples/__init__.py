"""The built-in examples. Each file has a function of its own name, and `inputs` for it."""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType

# From the simplest to the largest, and then those that each show one reason not to fuse.
_ORDER = (
    *("relu_tanh", "lstm_cell", "gelu", "softmax", "layer_norm", "heat_stencil", "black_scholes"),
    *("adam_step", "kmeans_step", "matmul", "two_layer_network", "attention"),
    *("transformer_block", "gpt2"),
    *("script_gru", "printed_gate", "lstm_gradient", "training_step", "step_function"),
)


def example_names() -> list[str]:
    found = {module.name for module in pkgutil.iter_modules(__path__)}
    return [*_ORDER, *sorted(found.difference(_ORDER))]


def example_module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
