"""A tensor fusion compiler to learn from: plain NumPy in, fused OpenCL kernels out.

docs/map.md follows one function through every stage, and names the file for each.
"""

# runtime/ goes first: it re-exports names from deploy/, whose modules import runtime/ in turn.
from minifuser import runtime  # noqa: F401
from minifuser.autodiff.grad import grad, value_and_grad, vjp
from minifuser.compile import Compilation
from minifuser.deploy.exported.exporting import export
from minifuser.deploy.exported.function import Function, load
from minifuser.deploy.static import StaticModule, StaticRuntime
from minifuser.errors import FallbackWarning, MinifuserError, RecompileWarning
from minifuser.explain import explain
from minifuser.frontend.library_calls import library_call
from minifuser.ir import Graph
from minifuser.jit import jit
from minifuser.moved import keep_old_module_names
from minifuser.ops.functions import erf, relu, rsqrt, sigmoid
from minifuser.ops.interpreter import interpret
from minifuser.ops.lint import parse
from minifuser.passes.options import Options
from minifuser.pytorch.script import from_torchscript, script
from minifuser.runtime.counters import stats
from minifuser.runtime.opencl.devices import devices

keep_old_module_names()

__all__ = [
    "Compilation",
    "FallbackWarning",
    "Function",
    "Graph",
    "MinifuserError",
    "Options",
    "RecompileWarning",
    "StaticModule",
    "StaticRuntime",
    "devices",
    "erf",
    "explain",
    "export",
    "from_torchscript",
    "grad",
    "interpret",
    "jit",
    "library_call",
    "load",
    "parse",
    "relu",
    "rsqrt",
    "script",
    "sigmoid",
    "stats",
    "value_and_grad",
    "vjp",
]
