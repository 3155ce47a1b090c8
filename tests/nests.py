"""Small programs for the tests of loop nests, and ways to run a kernel's nests."""

import numpy as np

import minifuser as mf
from minifuser.checks.verification import Verification
from minifuser.ir.memory import allocate
from minifuser.loops import interpret
from minifuser.ops.interpreter import run_graph


def whole(*shape, dtype="f4", seed=0):
    """They add up exactly in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def scheduled(schedule):
    return mf.Options(replace={"schedule": schedule})


def kernel_of(function, *args, options=None):
    (kernel,) = mf.explain(mf.jit(function, options=options), *args).kernels
    return kernel


def naive_nest(function, *args):
    (nest,) = kernel_of(function, *args).steps[0].nests
    return nest


def interpreted_steps(function, *args, options=None, steps=slice(None)):
    """For steps of the one kernel: its name, what the interpreter gives, and what NumPy gives."""
    verification = Verification(mf.jit(function, options=options), *args)
    (kernel,), graph = verification.compilation.kernels, verification.compilation.steps[-1].graph
    group, before = kernel.group, graph.nodes[: graph.nodes.index(kernel.group)]
    for step in kernel.steps[steps]:
        given = [np.copy(x) if kernel.overwrites else x for x in verification.inputs]
        inputs = run_graph(mf.Graph(graph.inputs, before, group.inputs), given)
        expected = [np.copy(each) for each in run_graph(group.subgraph, inputs)]
        memory = dict(zip(graph.inputs, given, strict=True))
        outputs = [
            memory[kernel.overwrites[value]] if value in kernel.overwrites else allocate(value.type)
            for value in group.outputs
        ]
        arrays = {f"in_{at}": np.asarray(x) for at, x in enumerate(inputs)}
        arrays |= {f"out_{at}": x for at, x in enumerate(outputs)}
        for nest in step.nests:
            list(interpret(nest, arrays))
        yield step.name, outputs, expected
