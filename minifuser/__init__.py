"""A tensor fusion compiler to learn from: plain NumPy in, fused OpenCL kernels out.

docs/map.md follows one function through every stage, and names the file for each.
"""

from minifuser.compilation import Compilation
from minifuser.errors import FallbackWarning, MinifuserError
from minifuser.explain import explain
from minifuser.frontend.library_calls import library_call
from minifuser.ir import Graph
from minifuser.jit import jit
from minifuser.ops.functions import erf, relu, rsqrt, sigmoid
from minifuser.ops.interpreter import interpret
from minifuser.ops.lint import parse
from minifuser.passes.options import Options
from minifuser.runtime.counters import stats
from minifuser.runtime.devices import devices
from minifuser.script import from_torchscript, script

__all__ = [
    "Compilation",
    "FallbackWarning",
    "Graph",
    "MinifuserError",
    "Options",
    "devices",
    "erf",
    "explain",
    "from_torchscript",
    "interpret",
    "jit",
    "library_call",
    "parse",
    "relu",
    "rsqrt",
    "script",
    "sigmoid",
    "stats",
]
