"""Load a trained GPT-2 for examples/gpt2.py, from Hugging Face or from a folder."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from minifuser import MinifuserError
from minifuser.ir.types import Array, Shape
from minifuser_tui.examples.gpt2 import continuation

_PACKAGES = ("huggingface_hub", "safetensors", "tokenizers")
# What the example computes. A model whose config.json says otherwise would give wrong text.
_SETTINGS = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


@dataclass(frozen=True)
class Pretrained:
    weights: dict[str, Any]
    heads: int
    context: int  # The most tokens that a text may have.
    end_of_text: int | None
    tokenizer: Any

    def tokens_after(self, prompt: str, count: int, model: Callable[..., Any]) -> Iterator[int]:
        """Up to `count` tokens. `model` is the example's `gpt2`, jitted or not."""
        tokens = self.tokenizer.encode(prompt).ids
        if not tokens:
            raise MinifuserError("the prompt is empty; give some text to continue")
        if len(tokens) + count > self.context:
            raise MinifuserError(
                f"the prompt has {len(tokens):,} tokens, and {count:,} more would pass this "
                f"model's limit of {self.context:,}. Shorten it, or ask for fewer"
            )
        following = continuation(model, tokens, self.weights, self.heads)
        return takewhile(lambda token: token != self.end_of_text, islice(following, count))


def load_gpt2(name: str) -> Pretrained:
    """`name` is a folder, or else a model on Hugging Face, which is downloaded once."""
    if missing := [each for each in _PACKAGES if not find_spec(each)]:
        raise MinifuserError(
            f"real weights need {', '.join(missing)}: pip install 'minifuser[gpt2]'"
        )
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    # The small files come first, so that a wrong model is refused before its weights are fetched.
    config = _read(name, "config.json", lambda path: dict(json.loads(Path(path).read_bytes())))
    for key, wanted in _SETTINGS.items():
        if config.get(key, wanted) != wanted:
            raise MinifuserError(f"{name} is no GPT-2: its {key} is {config[key]}, not {wanted}")
    for key in ("n_layer", "n_head", "n_embd", "n_positions", "vocab_size"):
        if type(config.get(key)) is not int or config[key] < 1:
            raise MinifuserError(f"{name} is no GPT-2: its config.json needs a number for {key}")
    tokenizer = _read(name, "tokenizer.json", Tokenizer.from_file)
    if tokenizer.get_vocab_size() > config["vocab_size"] or config["n_embd"] % config["n_head"]:
        raise MinifuserError(f"the sizes in {name} do not fit each other, or its tokenizer")
    weights = _nested(name, _read(name, "model.safetensors", load_file), _shapes(config))
    end_of_text = config.get("eos_token_id")
    return Pretrained(weights, config["n_head"], config["n_positions"], end_of_text, tokenizer)


def _read(name: str, file: str, reader: Callable[[str], Any]) -> Any:
    path = _path_of(name, file)
    try:
        return reader(path)
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise MinifuserError(f"cannot read {path}: {error}") from error


def _path_of(name: str, file: str) -> str:
    from huggingface_hub import hf_hub_download

    if (folder := Path(name)).is_dir():
        if not (folder / file).is_file():
            raise MinifuserError(f"the folder {name} has no {file}")
        return str(folder / file)
    if folder.exists() or folder.is_absolute() or name.startswith("."):
        raise MinifuserError(f"there is no folder {name}")
    try:
        return str(hf_hub_download(name, file))  # It shows a progress bar.
    except Exception as error:  # Its versions differ in their errors, and in their HTTP client.
        cause = str(error).strip().partition("\n")[0]
        raise CannotFetch(
            f"{name} is no folder, and its {file} could not be fetched from Hugging Face. Check "
            f"the name and the network.\n{cause}"
        ) from error


class CannotFetch(MinifuserError):
    """The hub has no such model, or cannot be reached."""


def _shapes(config: dict[str, Any]) -> dict[str, Shape]:
    width = config["n_embd"]
    hidden = config.get("n_inner") or 4 * width
    layer = {"ln_1": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    layer |= {"ln_2": (width,), "mlp.c_fc": (width, hidden), "mlp.c_proj": (hidden, width)}
    parts = {f"h.{n}.{key}": layer[key] for n in range(config["n_layer"]) for key in layer}
    shapes: dict[str, Shape] = {"wte.weight": (config["vocab_size"], width)}
    shapes["wpe.weight"] = (config["n_positions"], width)
    for part, shape in (parts | {"ln_f": (width,)}).items():
        shapes |= {f"{part}.weight": shape, f"{part}.bias": shape[-1:]}
    return shapes


def _nested(name: str, stored: dict[str, Array], shapes: dict[str, Shape]) -> dict[str, Any]:
    """`h.0.ln_1.bias` becomes `weights["h"]["0"]["ln_1"]["bias"]`, with the layers in order."""
    weights: dict[str, Any] = {}
    for key, shape in shapes.items():
        array = stored.get(key, stored.get(f"transformer.{key}"))
        if array is None or array.shape != shape:
            raise MinifuserError(f"the weights of {name} have no {key} of shape {shape}")
        *path, leaf = key.split(".")
        place = weights
        for step in path:
            place = place.setdefault(step, {})
        place[leaf] = np.require(array, np.float32, "A")
    return weights
