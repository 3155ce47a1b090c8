"""Python's own parser, made safe to call from several threads."""

from __future__ import annotations

import ast
import warnings
from typing import Any


def syntax_tree(source: str | bytes, mode: str = "exec") -> Any:
    """Early releases of Python 3.11 keep one depth counter for every thread's `ast.parse`.

    A parse that is overtaken by another finds it changed, and fails (CPython's gh-106905). A lock
    would not do, because the other thread may be any library's.
    """
    while True:
        try:
            return ast.parse(source, mode=mode)  # noqa: TID251
        except SystemError as error:
            if "recursion depth mismatch" not in str(error):
                raise


def quiet_syntax_tree(source: str, mode: str = "exec") -> Any:
    """For text that is not run as Python, and so needs no warning of an escape such as `\\d`."""
    with warnings.catch_warnings():
        # Every thread shares the filters, so this one matches only what the parser says.
        warnings.filterwarnings("ignore", module="<unknown>")
        return syntax_tree(source, mode)
