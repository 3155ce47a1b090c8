"""Devices, caches, launches, and static and exported functions. Only these know pyopencl."""

from minifuser.runtime.debug import debug_launch_graph
from minifuser.runtime.exported.function import Function, InputSpec, MemoryPlan, OutputSpec
from minifuser.runtime.exported.registry import register_kernel
from minifuser.runtime.opencl.kernel_cache import register_fusion
from minifuser.runtime.specs import (
    ArgumentInfo,
    ArgumentSpec,
    ArgumentSpecCreator,
    CompleteArgumentSpec,
    RequiresGrad,
)
from minifuser.runtime.static import StaticModule, StaticRuntime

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
