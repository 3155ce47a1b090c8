"""A pickle names each class by its module, so a module that has moved keeps its old name too."""

import sys

MOVED = {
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
}


def keep_old_module_names() -> None:
    for old, new in MOVED.items():
        sys.modules[f"minifuser.{old}"] = sys.modules[f"minifuser.{new}"]
