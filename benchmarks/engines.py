"""How each engine runs a workload. Each is imported only in a process of its own.

An engine takes a workload's name, function and NumPy arguments. It gives back a call that does the
whole work on arrays of the engine's own type, or None if it cannot express the program.
"""

import warnings
from functools import partial

import numpy as np


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def numpy(name, function, arguments):
    return partial(function, np, *arguments)


def minifuser(device, name, function, arguments):
    import minifuser as mf

    warnings.simplefilter("error", mf.FallbackWarning)  # `strict` would unroll a time loop.
    return partial(mf.jit(function, device=device), np, *arguments)


def jax(name, function, arguments):
    """JAX's arrays lie row by row. So it gets what lies in memory, and transposes that itself."""
    import jax

    jax.config.update("jax_enable_x64", True)
    orders = [memory_order(each) for each in arguments]
    result_orders = [memory_order(each) for each in as_tuple(function(np, *arguments))]

    @jax.jit
    def on_stored_arrays(*stored):
        seen = [x.transpose(np.argsort(order)) for x, order in zip(stored, orders, strict=True)]
        results = as_tuple(function(jax.numpy, *seen))
        return [x.transpose(order) for x, order in zip(results, result_orders, strict=True)]

    stored = [jax.numpy.array(x.transpose(o)) for x, o in zip(arguments, orders, strict=True)]
    return lambda: jax.block_until_ready(on_stored_arrays(*stored))


def check_results(results, function, arguments, as_stored):
    """Returns the bytes that must be moved. With `as_stored`, axes come in their memory order."""
    expected = as_tuple(function(np, *arguments))
    # NumPy adds columns up one by one, and less accurately than the others.
    widened = (x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments)
    precise = as_tuple(function(np, *widened))
    for got, like, values in zip(map(np.asarray, results), expected, precise, strict=True):
        seen = got.transpose(np.argsort(memory_order(like))) if as_stored else got
        assert (seen.dtype, seen.shape) == (like.dtype, like.shape)
        np.testing.assert_allclose(seen, values, rtol=1e-3, atol=1e-4)
    return sum(each.nbytes for each in (*arguments, *expected))


def memory_order(array):
    axes = range(array.ndim)
    return list(axes if array.flags.c_contiguous else sorted(axes, key=lambda a: -array.strides[a]))


def torch(name, function, arguments):
    import torch

    torch.compiler.reset()  # Or a function that two workloads share would get dynamic shapes.
    tensors = [torch.from_numpy(each).clone() for each in arguments]  # A clone keeps the strides.
    return partial(torch.compile(partial(function, torch), fullgraph=True), *tensors)


def torch_attention(name, function, arguments):
    """PyTorch's hand-written kernel. It is used only if there is an axis for the batch."""
    if name not in ("attention", "causal_attention"):
        return None
    import torch

    attend = torch.nn.functional.scaled_dot_product_attention
    q, k, v = (torch.from_numpy(each).clone()[None] for each in arguments)
    return lambda: attend(q, k, v, is_causal=name == "causal_attention")[0]


def numexpr(name, function, arguments):
    import numexpr

    from hand_written import numexpr_programs

    program = numexpr_programs(numexpr.evaluate).get(name)
    return program and partial(program, *arguments)


def numba(name, function, arguments):
    import hand_written

    program = getattr(hand_written, name, None)
    return program and partial(program, *arguments)


ENGINES = {
    "Intel": partial(minifuser, "intel"),
    "PoCL": partial(minifuser, "pocl"),
    "NumPy": numpy,
    "JAX": jax,
    "torch.compile": torch,
    "SDPA": torch_attention,
    "numexpr": numexpr,
    "Numba": numba,
}
OURS = ("Intel", "PoCL")
RIVALS = ("NumPy", "JAX", "torch.compile")  # Those that run the very same text.
