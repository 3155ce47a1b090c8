"""Time PyTorch models in eager mode, under Inductor and under minifuser. Use an idle machine."""

import argparse
import statistics
import time
from contextlib import ExitStack

import torch

import pytorch_models
from versus_peers import ALLOCATORS, PAUSE, one_round, start_process

MODELS = {each.__name__: each for each in (*pytorch_models.SMALL, *pytorch_models.PRETRAINED)}
TRAINED = ("mlp", "encoder_layer")
ENGINES = ("eager", "inductor", "minifuser")

# These two run in an engine's own process.

_call = None


def prepare(engine, name, is_training):
    """Compile, and check the result. Returns the seconds of the first call."""
    global _call
    torch.manual_seed(0)
    torch.compiler.reset()
    model, inputs = MODELS[name]()
    compiled = model if engine == "eager" else torch.compile(model, backend=engine)
    model.train(is_training)
    torch.set_grad_enabled(is_training)

    def step():
        model.zero_grad()
        compiled(*inputs).square().mean().backward()

    _call = step if is_training else lambda: compiled(*inputs)
    start = time.perf_counter()
    result = _call()
    seconds = time.perf_counter() - start
    if not is_training:  # Inductor draws other numbers for dropout.
        torch.testing.assert_close(result, model(*inputs), rtol=1e-3, atol=1e-3)
    time.sleep(PAUSE)
    return seconds


def timed_round():
    return one_round(_call)


def measure(processes, name, is_training, rounds):
    first = {
        x: each.submit(prepare, x, name, is_training).result() for x, each in processes.items()
    }
    times = {engine: [] for engine in processes}
    for _ in range(rounds):
        for engine, samples in times.items():
            samples += processes[engine].submit(timed_round).result()
    return {engine: statistics.median(samples) for engine, samples in times.items()}, first


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--allocator", choices=ALLOCATORS, default="keeping")
    options = parser.parse_args()

    print("| model | eager | Inductor | minifuser | over eager | over Inductor | first call, s |")
    print(f"|---|{'--:|' * 6}")
    with ExitStack() as stack:
        environment = ALLOCATORS[options.allocator]
        processes = {each: stack.enter_context(start_process(environment)) for each in ENGINES}
        for task, names in (("inference", MODELS), ("training", TRAINED)):
            ratios = []
            for name in (each for each in names if each in options.models):
                medians, first = measure(processes, name, task == "training", options.rounds)
                ratios.append([medians[peer] / medians["minifuser"] for peer in ENGINES[:2]])
                cells = [*(1000 * each for each in medians.values()), *ratios[-1]]
                numbers = " | ".join(f"{each:.2f}" for each in cells)
                print(f"| `{name}` | {numbers} | {first['minifuser']:.1f} |", flush=True)
            if ratios:
                means = map(statistics.geometric_mean, zip(*ratios, strict=True))
                numbers = " | ".join(f"**{each:.2f}**" for each in means)
                print(f"| **geometric mean, {task}** | | | | {numbers} | |")


if __name__ == "__main__":
    main()
