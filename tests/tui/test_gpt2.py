"""The GPT-2 example, its loader, and `minifuser generate`."""

import json
import sys
from itertools import islice

import numpy as np
import pytest
from typer.testing import CliRunner

import minifuser as mf
from compare import counting
from minifuser_tui.cli import app
from minifuser_tui.examples.gpt2 import BLOCK, continuation, gpt2, random_weights
from minifuser_tui.pretrained import CannotFetch, load_gpt2

WORDS = [f"w{number}" for number in range(50)]
CONFIG = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 100, "vocab_size": len(WORDS)}


def small_weights():
    weights = random_weights(np.random.default_rng(0), 2, 16, len(WORDS), 100)
    weights["wpe"]["weight"] *= 5  # Or the likeliest token would always be the last one again.
    return weights


def flat(nest, prefix="transformer"):
    if not isinstance(nest, dict):
        return {prefix: nest}
    return {name: x for key in nest for name, x in flat(nest[key], f"{prefix}.{key}").items()}


@pytest.fixture
def model(folder):
    """A folder with a tiny model, whose tokens are whole words."""
    pytest.importorskip("huggingface_hub")
    tokenizers = pytest.importorskip("tokenizers")
    (path := folder / "tiny").mkdir()
    (path / "config.json").write_text(json.dumps(CONFIG))
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(path / "tokenizer.json"))
    save = pytest.importorskip("safetensors.numpy").save_file
    save(flat(small_weights()), path / "model.safetensors")
    return path


def generate(*words, status=0):
    result = CliRunner().invoke(app, ["generate", *words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_padding_changes_no_score():
    weights, tokens = small_weights(), np.arange(BLOCK) % 50
    padded, alone = gpt2(tokens, 9, weights, 2), gpt2(tokens[:10], 9, weights, 2)
    np.testing.assert_allclose(padded, alone, atol=1e-6)


@pytest.mark.kernel
def test_jitted_it_gives_numpys_tokens_and_one_plan_serves_a_whole_block():
    weights, prompt, jitted = small_weights(), [1, 2, 3] * 19, mf.jit(gpt2, strict=True)
    with counting() as grown:
        tokens = list(continuation(jitted, prompt, weights, 2))
    assert tokens == list(continuation(gpt2, prompt, weights, 2))
    assert grown.launches and len(prompt + tokens) == 100 and len(set(tokens)) > 5
    first, second = (mf.explain(jitted, np.arange(BLOCK) % 50, n, weights, 2) for n in (3, 60))
    assert first is second


@pytest.mark.kernel
def test_the_command_continues_a_prompt_with_a_model_from_a_folder(model):
    tokens = islice(continuation(gpt2, [7, 8], small_weights(), 2), 5)
    expected = "w7 w8" + " ".join(WORDS[token] for token in tokens) + "\n"
    with counting() as grown:
        assert generate("w7 w8", "--model", "tiny", "--tokens", "5", "--numpy") == expected
    assert not grown.launches
    with counting() as grown:
        assert generate("w7 w8", "--model", "tiny", "--tokens", "5") == expected
    assert grown.launches and not grown.fallbacks


def test_it_stops_at_the_end_of_text(model):
    tokens = list(islice(continuation(gpt2, [7], small_weights(), 2), 9))
    (model / "config.json").write_text(json.dumps(CONFIG | {"eos_token_id": tokens[-1]}))
    assert (
        list(load_gpt2("tiny").tokens_after("w7", 20, gpt2)) == tokens[: tokens.index(tokens[-1])]
    )


@pytest.mark.parametrize(
    ("prompt", "name", "message"),
    [
        ("", "tiny", "the prompt is empty"),
        ("w1 " * 81, "tiny", "has 81 tokens, and 20 more would pass this model's limit of 100"),
        ("w1", "./nowhere", "there is no folder ./nowhere"),
        ("w1", "tiny/config.json", "there is no folder tiny/config.json"),
        ("w1", ".", "has no config.json"),
    ],
)
def test_a_wrong_prompt_or_folder_is_one_message(prompt, name, message, model):
    assert message in generate(prompt, "--model", name, "--numpy", status=2)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("config.json", "{", "cannot read"),
        ("config.json", "{}", "needs a number for n_layer"),
        ("config.json", '{"model_type": "bert"}', "its model_type is bert, not gpt2"),
        ("config.json", json.dumps(CONFIG | {"n_layer": 3}), "have no h.2.ln_1.weight"),
        ("config.json", json.dumps(CONFIG | {"n_head": 3}), "do not fit"),
        ("tokenizer.json", "{}", "cannot read"),
        ("model.safetensors", "version https", "cannot read"),
    ],
)
def test_a_damaged_model_is_one_message(file, text, message, model):
    (model / file).write_text(text)
    assert message in generate("w1", "--model", "tiny", "--numpy", status=2)


def test_a_name_that_the_hub_lacks_is_one_message(model, monkeypatch):
    def refuse(name, file):
        raise OSError("404 Client Error.\nRequest ID: 1")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    shown = generate("w1", "--model", "nobody/nothing", "--numpy", status=2)
    assert "nobody/nothing is no folder" in shown and shown.endswith("404 Client Error.\n")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install 'minifuser[gpt2]'" in generate("Hello", "--numpy", status=2)


@pytest.mark.slow
def test_distilgpt2_gives_the_tokens_of_numpy_and_of_transformers():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    name, count = "distilbert/distilgpt2", 12
    try:
        pretrained = load_gpt2(name)
    except CannotFetch as error:
        pytest.skip(str(error))
    # With the new tokens, it grows from one block into the next.
    prompt = "A compiler reads a program, and writes a faster one. " * 4
    prompt += "Students who want to see how, and who have a weekend, should"
    ids = pretrained.tokenizer.encode(prompt).ids
    assert len(ids) < BLOCK < len(ids) + count - 1

    with counting() as grown:
        tokens = list(pretrained.tokens_after(prompt, count, mf.jit(gpt2, strict=True)))
    assert grown.launches and tokens == list(pretrained.tokens_after(prompt, count, gpt2))
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name)
    expected = theirs.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)
    assert ids + tokens == expected[0].tolist()
