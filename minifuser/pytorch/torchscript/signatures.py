"""The parameters of a script's function, as an `inspect.Signature`, which can bind arguments."""

from __future__ import annotations

import ast
from functools import lru_cache
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from minifuser.pytorch.torchscript.source import is_method


class Written(NamedTuple):
    """A default or an annotation. It shows as it was written, and is evaluated only if needed."""

    tree: ast.expr

    def __repr__(self) -> str:
        return ast.unparse(self.tree).strip("'\"").removeprefix("torch.")


@lru_cache(maxsize=256)
def signature_of(function: ast.FunctionDef) -> Signature:
    """Without `self`."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parameters = [
        _parameter(argument, default, Parameter.POSITIONAL_OR_KEYWORD)
        for argument, default in zip(positional, defaults, strict=True)
    ] + [
        _parameter(argument, default, Parameter.KEYWORD_ONLY)
        for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    return Signature(parameters[1:] if is_method(function) else parameters)


def _parameter(argument: ast.arg, default: ast.expr | None, kind: Any) -> Parameter:
    return Parameter(
        argument.arg,
        kind,
        default=Written(default) if default else Parameter.empty,
        annotation=Written(argument.annotation) if argument.annotation else Parameter.empty,
    )
