"""The gradients of generated programs: kernels against the interpreter, and that against slopes."""

import os
from random import Random

import numpy as np
import pytest

import minifuser as mf
from autodiff.differences import STEP, as_loss, in_numpy
from minifuser.checks.verification import Verification
from random_programs import fill

PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "60"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
LINES = [
    *("{a} + {b}", "{a} * {b}", "{a} - {b} / (1 + {c} * {c})", "np.tanh({a})", "np.sin({a}) * 2"),
    *("np.maximum({a}, 0.7 * {b} + 0.1)", "np.where({a} > 0.1, {b}, {c})", "mf.sigmoid({a})"),
    *("{a}.sum({over})", "{a}.mean({over})", "{a}.max({over})", "{a}.var({over})", "{a}.T"),
    *("{a}[{key}]", "{a}[{key}]", "{a}.reshape({a}.shape[::-1])", "{a}[[0, -1, 0]]"),
    *(
        "np.concatenate([{a}, {b}], {axis})",
        "np.roll({a}, 1, {axis}) * {b}",
        "np.pad({a}[None], 1)",
    ),
    *("{a} @ {b}", "{a} @ {b}.mT", "{a}[{key}] = {b}.mean()", "{a}[{key}] *= {b}[{key}]"),
    *("{a} += {b}", "{a}[{a} > 0.2] *= 2"),
]


def generated(seed):
    random = Random(seed)
    shape = random.choices([1, 2, 3, 3, 5, 17], k=random.randint(1, 3))
    numbers = np.random.default_rng(seed)
    arguments = [numbers.normal(size=shape), numbers.normal(size=shape[::-1]).T]
    arguments.append(numbers.normal(size=shape[-1:]))
    values, lines = {f"x{at}": each.copy() for at, each in enumerate(arguments)}, []
    for number in range(random.randint(3, 14)):
        line = fill(random, random.choice(LINES), values)
        line = line if "= " in line else f"v{number} = {line}"
        try:
            exec(line, {"np": np, "mf": mf}, values)
        except (ValueError, TypeError, IndexError, AttributeError):
            continue
        if np.size(values.get(f"v{number}", 0)):
            lines.append(line)
        else:  # The mean of nothing is NaN.
            del values[f"v{number}"]
    source = "\n    ".join(["def program(x0, x1, x2):", *lines, f"return {', '.join(values)}"])
    names = {"np": np, "mf": mf, "__name__": "__main__"}
    exec(source, names)
    return source, as_loss(names["program"], *arguments), arguments


@pytest.mark.parametrize("seed", range(SEED * PROGRAMS, (SEED + 1) * PROGRAMS))
def test_the_gradient_gives_the_slope_in_a_random_direction(seed):
    source, loss, arguments = generated(seed)
    gradients = in_numpy(mf.grad(loss, (0, 1, 2)))(*arguments)
    directions = [np.random.default_rng(seed).normal(size=each.shape) for each in arguments]
    ends = [
        loss(
            *(
                np.add(x, sign * STEP * d, out=np.empty_like(x))
                for x, d in zip(arguments, directions, strict=True)
            )
        )
        for sign in (1, -1)
    ]
    slope = sum(map(np.vdot, gradients, directions))
    assert slope == pytest.approx((ends[0] - ends[1]) / (2 * STEP), rel=1e-5, abs=1e-5), source


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(SEED * PROGRAMS, SEED * PROGRAMS + PROGRAMS // 10))
def test_every_step_and_kernel_keeps_the_gradient(seed):
    source, loss, arguments = generated(seed)
    verification = Verification(mf.value_and_grad(loss, (0, 1, 2)), *arguments)
    assert verification.kernels and verification.first_divergence is None, source
