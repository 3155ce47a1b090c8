"""What happens when a jitted function is called: argument specs, caches, plans and the fallback.

The names from deploy/ are public here, so they are re-exported. Nothing else here imports them.
"""

from minifuser.deploy.exported.function import Function, InputSpec, MemoryPlan, OutputSpec
from minifuser.deploy.exported.registry import register_kernel
from minifuser.deploy.static import StaticModule, StaticRuntime
from minifuser.frontend.arguments import ArgumentInfo, RequiresGrad
from minifuser.runtime.debug import debug_launch_graph
from minifuser.runtime.opencl.kernel_cache import register_fusion
from minifuser.runtime.specs import ArgumentSpec, ArgumentSpecCreator, CompleteArgumentSpec

__all__ = [
    "ArgumentInfo",
    "ArgumentSpec",
    "ArgumentSpecCreator",
    "CompleteArgumentSpec",
    "Function",
    "InputSpec",
    "MemoryPlan",
    "OutputSpec",
    "RequiresGrad",
    "StaticModule",
    "StaticRuntime",
    "debug_launch_graph",
    "register_fusion",
    "register_kernel",
]
