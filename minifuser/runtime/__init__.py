"""Devices, caches and launches. This is the only folder that knows pyopencl."""

from minifuser.runtime.debug import debug_launch_graph
from minifuser.runtime.kernel_cache import register_fusion
from minifuser.runtime.specs import (
    ArgumentInfo,
    ArgumentSpec,
    ArgumentSpecCreator,
    CompleteArgumentSpec,
    RequiresGrad,
)

__all__ = [
    "ArgumentInfo",
    "ArgumentSpec",
    "ArgumentSpecCreator",
    "CompleteArgumentSpec",
    "RequiresGrad",
    "debug_launch_graph",
    "register_fusion",
]
