"""Every op at zero, at ties and far out: NumPy's against JAX, and ATen's against PyTorch.

The peer computes in float64, where nothing that a float32 can hold overflows. Points at which its
result or its slope is NaN prove nothing, and are left out. test_hard_points.py has some of those.
"""

import re
from functools import partial

import numpy as np
import pytest

import minifuser as mf
from autodiff.differences import in_numpy
from compare import noise
from pytorch.expressions import ARRAYS, FAMILIES, calls, listed

NEAR = [0.5, 1, 2, 3, 6, 2**-27, 20, 89]  # The first five are where activations have kinks.
FAR = {"f4": [1e-30, 1e22, 1e30], "f8": [1e-100, 700, 1e100]}
RELATIVE_ERROR = {"f4": 1e-5, "f8": 1e-12}
# Each of these slopes is a difference, such as `1 - y * y`, so it is exact only relative to 1.
CANCELLING = "tanh|sigmoid|expm1|silu|mish|gelu|softmax|lerp|std"


def pairs(dtype):
    sizes = np.array([*NEAR, *FAR[dtype]])
    points = np.concatenate([[0], sizes, -sizes]).astype(dtype)
    return [each.ravel() for each in np.meshgrid(points, points)]


def weights_for(shape):
    """Each column has its own, so that the order in a row matters."""
    return np.broadcast_to(0.5 ** np.arange(shape[1]) if shape[1:] else 1.0, shape).copy()


def our_slopes(function, arguments, weights, positions=(0, 1)):
    loss = mf.grad(lambda *arrays: (function(*arrays) * weights).sum(), positions)
    return in_numpy(loss)(*arguments)


def check_on_pairs(text, ours, theirs, differences):
    """`theirs` gives the result and both slopes. `differences` are the points where we disagree."""
    for dtype in FAR:
        a, b = pairs(dtype)
        result, *expected = map(np.asarray, theirs(a.astype(float), b.astype(float)))
        got = np.array(our_slopes(ours, (a, b), weights_for(result.shape).astype(dtype)))
        assert got.dtype == dtype
        limits = np.finfo(dtype)
        floor = 8 * limits.eps if re.search(CANCELLING, text) else limits.tiny
        is_right = np.isclose(got, np.array(expected, dtype), RELATIVE_ERROR[dtype], floor)
        is_right |= np.isnan(expected) | np.isnan(result).reshape(len(a), -1).any(1)
        for pattern, where in differences.items():
            if re.search(pattern, text):
                is_right |= where(a, b)
        wrong = [(a[i], b[i], got[n, i], expected[n][i]) for n, i in np.argwhere(~is_right)]
        assert not wrong, f"{dtype}: (a, b, ours, theirs) = {np.array(wrong).tolist()}"


def far_out(a, b):
    return np.maximum(abs(a), abs(b)) > 1e20


UFUNCS = {
    each.__name__: each
    for each in vars(np).values()
    if isinstance(each, np.ufunc) and not each.signature
    if any(re.match(r"f+->f", types) for types in each.types)
}
ROWS = "xp.stack([a, b, b, a], 1)"
NUMPY = [
    *(f"xp.{name}({', '.join('ab'[: f.nin])})" for name, f in UFUNCS.items() if f.nout == 1),
    *(f"a ** {exponent}" for exponent in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5)),
    *listed("""
        xp.modf(a)[0]; xp.frexp(a)[0]; xp.ldexp(a, 3); 2 ** a; 0 ** a; xp.clip(a, b, 1)
        xp.nan_to_num(a); xp.round(a, 1); xp.where(a > 0, a, b); xp.stack([a, b], 1).cumprod(1)
    """),
    *(
        f"xp.{name}({ROWS}, axis=1)"
        for name in listed("""
            sum; mean; prod; max; min; ptp; var; std; cumsum; sort; median; average; nansum
            nanmean; nanprod; nanmax; nanmin; nanvar; nanstd; linalg.norm
        """)
    ),
    *(f"xp.linalg.norm({ROWS}, {order}, 1)" for order in (1, 3, -1, "xp.inf", "-xp.inf")),
]
NUMPY = [text for text in NUMPY if not re.search("nextafter|spacing", text)]  # JAX has no rule.
JAX_DIFFERS = {
    # At the tip of a cone, JAX has 0.5 for `hypot`, and NaN for a norm. We have 0, as PyTorch does.
    "hypot": lambda a, b: (a == 0) & (b == 0),
    # JAX counts its `initial=0` as one more tie.
    r"norm.*, xp.inf": lambda a, b: (a == 0) & (b == 0),
    # It has the slope 1 for `a * 8`.
    "ldexp": lambda a, b: a == 0,
    # The result rounds to `a`, and from that JAX makes two slopes of 1. They are 0.5.
    "logaddexp": lambda a, b: (a == b) & far_out(a, b),
}


@pytest.mark.parametrize("text", NUMPY)
def test_a_numpy_function_has_jaxs_slopes(text):
    jax, function = pytest.importorskip("jax"), eval(f"lambda xp, a, b: {text}")

    @jax.jit
    def theirs(a, b):
        result, pullback = jax.vjp(partial(function, jax.numpy), a, b)
        return result, *pullback(weights_for(result.shape))

    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
        check_on_pairs(text, partial(function, np), theirs, JAX_DIFFERS)


ATEN = [
    *listed(
        calls("exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan asin", "a")
        + calls("acos atan sinh cosh tanh asinh acosh atanh deg2rad rad2deg sigmoid erf erfc", "a")
        + calls("abs neg floor ceil trunc round frac sign square logit nan_to_num", "a")
        + calls("add sub rsub mul div pow remainder fmod atan2 hypot copysign logaddexp", "a, b")
        + calls("xlogy maximum minimum fmax fmin clamp_min clamp_max", "a, b")
        + """
        F.gelu(a, approximate='tanh'); F.threshold(a, 0.5, 2.0); F.softplus(a, 2.0, 1.0)
        F.celu(a, 2.0); F.elu(a, 0.5); F.prelu(a[None], b)[0]; a.logit(0.25); a.clamp(0, 1)
        a.clamp(1, 0); a.clamp(b, b * 0 + 1); a.clamp(b * 0, b); a.lerp(b, 0.5); a.addcmul(a, b)
        a.addcdiv(a, b); 2 ** a; 0 ** a; a.div(b, rounding_mode='trunc'); a.masked_fill(b > 0, 1.0)
        """
    ),
    *(f"a ** {exponent}" for exponent in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5)),
    *(
        f"F.{name}(a)"
        for name in listed("""
            relu; relu6; leaky_relu; hardtanh; hardswish; hardshrink; softshrink; tanhshrink
            softsign; softplus; silu; mish; logsigmoid; elu; celu; selu; gelu
        """)
    ),
    "F.hardsigmoid(a.float())",  # PyTorch's 1 / 6 is a float32, even in float64.
    *(
        f"torch.stack([a, b, b, a], 1).{call}"
        for call in listed("""
            sum(1); mean(1); prod(1); var(1); std(1); amax(1); amin(1); max(1)[0]; min(1)[0]
            cumsum(1); logsumexp(1); softmax(1); log_softmax(1); sort(stable=True)[0]
            sort(descending=True, stable=True)[0]; norm(0, 1); norm(1, 1); norm(2, 1); norm(3, 1)
            norm(-1, 1); norm(float('inf'), 1); norm(-float('inf'), 1)
        """)
    ),
    "torch.stack([a, b], 1).cumprod(1)",
    "F.max_pool2d(torch.stack([a, b, b, a], 1).view(-1, 2, 2), 2).view(-1)",
]
PYTORCH_DIFFERS = {
    # With equal bounds it gives no gradient to either, though the result follows them.
    r"clamp\(b, ": lambda a, b: (b == 1) & (a < b),
    # The result rounds to the largest element, and from that it makes slopes that add up to 2.
    "logsumexp": far_out,
}


def scripts(text, names):
    """Our function for an expression, and PyTorch's. Of several results, each gives the first."""
    torch = pytest.importorskip("torch")
    source = f"def f({', '.join(names)}): return {text}"
    scope = {"torch": torch, "F": torch.nn.functional}
    exec(source, scope)

    def first(function, *arguments):
        result = function(*arguments)
        return result[0] if isinstance(result, tuple) else result

    return partial(first, mf.script(source)), partial(first, scope["f"])


def their_slopes(function, weights_like, *arrays):
    import torch

    tensors = [torch.tensor(each, requires_grad=each.dtype.kind == "f") for each in arrays]
    result, sources = function(*tensors), [each for each in tensors if each.requires_grad]
    if not result.requires_grad:
        return None
    weights = torch.tensor(weights_like(result.shape), dtype=result.dtype)
    slopes = torch.autograd.grad(result, sources, weights, materialize_grads=True)
    return [each.numpy(force=True) for each in (result, *slopes)]


@pytest.mark.parametrize("text", ATEN)
def test_an_operator_has_pytorchs_slopes(text):
    ours, theirs = scripts(text, "ab")
    check_on_pairs(text, ours, partial(their_slopes, theirs, weights_for), PYTORCH_DIFFERS)


PLACES = {"zero": lambda x: x * 0, "ties": np.round, "far": lambda x: x * 100}
LEFT_OUT = [
    r"\bodd\b",  # It holds NaN.
    r"floor_divide|batch_norm",  # PyTorch has no rule for these, by some operand.
    r"topk",  # Of equal elements, it may pick any.
    r"hardsigmoid|clamp\(y",  # See above.
]


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_of_operators_has_pytorchs_slopes(family):
    """These are the expressions that test the operators' values, so none is missing."""
    for text in listed(FAMILIES[family]):
        names = [name for name in ARRAYS if name in compile(text, "", "eval").co_names]
        floats = tuple(at for at, name in enumerate(names) if ARRAYS[name].dtype.kind == "f")
        if not floats or re.search("|".join(LEFT_OUT), text):
            continue
        ours, theirs = scripts(text, names)
        for place, move in PLACES.items():
            arrays = [ARRAYS[name] for name in names]
            arrays = [move(x).astype(float) if x.dtype.kind == "f" else x for x in arrays]
            if found := their_slopes(theirs, lambda shape: noise(*shape), *arrays):
                result, *expected = found
                got = our_slopes(ours, arrays, noise(*result.shape), floats)
                for mine, wanted in zip(got, expected, strict=True):
                    is_right = np.isclose(mine, wanted, 1e-9, 1e-12) | np.isnan(wanted)
                    assert is_right.all() or np.isnan(result).any(), (text, place, mine, wanted)
