"""Write the file that a student starts from. Its function is the reference's, less the body."""

from __future__ import annotations

import ast
import inspect
import textwrap

from minifuser import loops
from minifuser.syntax import syntax_tree
from minifuser_course.exercise import Exercise
from minifuser_course.plan import lesson_file
from minifuser_course.rendering import rendered

# Where a stub gets each name. Any other comes from minifuser_course.
_IMPORTS = {
    "math": "import math",
    "re": "import re",
    "Callable": "from collections.abc import Callable",
    "Hashable": "from collections.abc import Hashable",
    "Iterable": "from collections.abc import Iterable",
    "Random": "from random import Random",
    "replace": "from dataclasses import replace",
    "Any": "from typing import Any",
    "np": "import numpy as np",
    "mf": "import minifuser as mf",
    "TemplateEnv": "from minifuser.codegen import TemplateEnv",
    "TemplateError": "from minifuser.codegen import TemplateError",
    "Graph": "from minifuser.ir import Graph",
    "Var": "from minifuser.ops import Var",
}
_BUILT_IN = {"bool", "dict", "float", "int", "list", "str", "tuple"}


def stub_of(exercise: Exercise) -> str:
    function = syntax_tree(inspect.getsource(exercise.reference)).body[0]
    assert isinstance(function, ast.FunctionDef)
    function.decorator_list = []
    function.body = [function.body[0], *syntax_tree("raise NotImplementedError").body]
    if ast.unparse(function.returns or function) == "Nest":  # That class is not public.
        function.returns = function.args.args[0].annotation = None
    annotations = (function.args, function.returns or function.args)
    named = {n.id for tree in annotations for n in ast.walk(tree) if isinstance(n, ast.Name)}
    names = (named - _BUILT_IN).union(exercise.tools)
    imports = [line for name, line in _IMPORTS.items() if name in names]
    if transformations := sorted(names & {*loops.__all__}):
        imports.append(f"from minifuser.loops import {', '.join(transformations)}")
    if own := sorted(names - _IMPORTS.keys() - {*transformations}):
        imports.append(f"from minifuser_course import {', '.join(own)}")
    hints = (
        textwrap.fill(hint, 100, initial_indent=f"# {number}. ", subsequent_indent="#    ")
        for number, hint in enumerate(exercise.hints, 1)
    )
    return rendered(
        "stub.py",
        exercise=exercise,
        lesson=lesson_file(exercise.lesson).name,
        imports=imports,
        function=ast.unparse(function),
        hints=hints,
    )


def is_untouched(source: bytes, exercise: Exercise) -> bool:
    """Whether the function still does nothing but raise NotImplementedError."""
    for statement in syntax_tree(source).body:
        if isinstance(statement, ast.FunctionDef) and statement.name == exercise.reference.__name__:
            code = statement.body[bool(ast.get_docstring(statement)) :]
            return [*map(ast.unparse, code)] == ["raise NotImplementedError"]
    return False
