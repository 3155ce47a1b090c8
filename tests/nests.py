"""Small programs for the tests of loop nests, and ways to run a kernel's nests."""

from functools import partial

import numpy as np

import minifuser as mf
from minifuser.checks.schedules import interpret_step
from minifuser.checks.trials import try_kernels
from minifuser.checks.verification import Verification
from minifuser.runtime.opencl.launch import Launcher


def whole(*shape, dtype="f4", seed=0):
    """They add up exactly in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def scheduled(schedule):
    return mf.Options(replace={"schedule": schedule})


def kernel_of(function, *args, options=None):
    (kernel,) = mf.explain(mf.jit(function, options=options), *args).kernels
    return kernel


def naive_nest(function, *args):
    (nest,) = kernel_of(function, *args).steps[0].nests
    return nest


def assert_steps_are_right(jitted, *args, in_python=False, steps=slice(None)):
    """Run steps of the one kernel, on the device or in the interpreter. Returns the kernel."""
    verification = Verification(jitted, *args)
    (kernel,), graph = verification.compilation.kernels, verification.compilation.steps[-1].graph

    def check(trial):
        for step in kernel.steps[steps]:
            launcher = None if in_python else Launcher(step._kernel, verification.device)
            run = launcher.run if launcher else partial(interpret_step, step)
            assert not any(each.mismatches for each in trial.differences(run)), step.loops
        return len(kernel.steps[steps])

    assert try_kernels(graph, verification.inputs, [kernel], check) != [0]
    return kernel
