"""A module that has moved keeps its old name too, if a user's files may have that name in them."""

import sys

MOVED = {
    # A pickle names each class by its module.
    "frontend.torchscript.dump": "pytorch.torchscript.dump",
    "frontend.torchscript.programs": "pytorch.torchscript.programs",
    "frontend.torchscript.source": "pytorch.torchscript.source",
    "gradients": "autodiff.grad",
    "runtime.exported.function": "deploy.exported.function",
    "runtime.pullbacks": "autodiff.pullbacks",
    "script": "pytorch.script",
    # Python imports a module's package first.
    "frontend.torchscript": "pytorch.torchscript",
    "runtime.exported": "deploy.exported",
    # These hold the reference solutions of exercises, and an answer may import their helpers.
    "codegen.loops": "loops.naive",
    "codegen.statements": "codegen.indices",
    "ops.derivatives": "autodiff.derivatives",
    "runtime.memory_plan": "memory.planner",
}


def keep_old_module_names() -> None:
    for old, new in MOVED.items():
        sys.modules[f"minifuser.{old}"] = sys.modules[f"minifuser.{new}"]
