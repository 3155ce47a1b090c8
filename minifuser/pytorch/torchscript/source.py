"""Read TorchScript source, and find at once all that it uses but evaluation.py cannot do.

The text goes through Python's parser and no further: nothing in it is ever executed as Python.
"""

from __future__ import annotations

import ast
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from minifuser.errors import ScriptError
from minifuser.ir import Origin
from minifuser.pytorch.aten import is_known
from minifuser.pytorch.aten.scalars import MATH_FUNCTIONS
from minifuser.pytorch.aten.tensors import DTYPE_CODES, SHORT_NAMES
from minifuser.pytorch.torchscript.pasted import parsed
from minifuser.pytorch.torchscript.running import registered, unsupported

# What a dotted name may stand for, other than an operator.
CONSTANTS: dict[str, Any] = {
    **{f"torch.{name}": code for name, code in DTYPE_CODES.items()},
    **{f"torch.{short}": DTYPE_CODES[name] for short, name in SHORT_NAMES.items()},
    **{f"math.{name}": getattr(math, name) for name in ("pi", "e", "inf", "nan")},
    **{f"torch.{name}": getattr(math, name) for name in ("pi", "e", "inf", "nan")},
    **dict.fromkeys(("torch.contiguous_format", "torch.preserve_format")),
}
BUILTINS = {
    "abs": "abs", "min": "min", "max": "max", "len": "len", "round": "round", "sum": "sum",
    "int": "Int", "float": "Float", "bool": "Bool", "list": "list", "pow": "pow",
}  # fmt: skip
ITERATORS = ("range", "enumerate", "zip", "reversed")
PROPERTIES = {
    "shape": "shape", "ndim": "ndim", "dtype": "dtype", "device": "device", "data": "data",
    "T": "numpy_T", "mT": "mT",
}  # fmt: skip
FIELDS = ("values", "indices")  # Of what `x.max(dim)` returns.
ANNOTATING = ("torch.jit.annotate", "torch.jit.unchecked_cast")  # They take a type and a value.

# What needs no import. The last three are for the source that PyTorch prints as `fn.code`.
_MODULES = {
    "torch": "torch", "F": "torch.nn.functional", "math": "math", "nn": "torch.nn",
    "ops": "torch.ops", "annotate": "torch.jit.annotate",
    "unchecked_cast": "torch.jit.unchecked_cast",
}  # fmt: skip
_IMPORTABLE = ("torch", "math", "typing", "__future__")
_DECORATORS = ("script", "script_method", "export")
_SYNTAX = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr, ast.Pass, ast.If, ast.For),
    *(ast.While, ast.Break, ast.Continue, ast.Assert, ast.Raise, ast.BinOp, ast.UnaryOp),
    *(ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.Attribute, ast.Subscript, ast.Slice),
    *(ast.Name, ast.Constant, ast.Tuple, ast.List, ast.Dict, ast.ListComp, ast.Starred),
)
_KEYWORDS = {
    "Delete": "del", "FunctionDef": "an inner def", "ClassDef": "class", "ImportFrom": "import",
    "JoinedStr": "an f-string", "NamedExpr": ":=", "GeneratorExp": "a generator expression",
    "SetComp": "a set comprehension", "DictComp": "a dict comprehension", "Set": "a set",
}  # fmt: skip


@dataclass
class Script:
    file: str
    functions: dict[str, ast.FunctionDef] = field(default_factory=dict)
    constants: dict[str, ast.expr] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=_MODULES.copy)

    def origin(self, node: Any) -> Origin:
        return Origin(self.file, node.lineno)

    def dotted(self, node: ast.expr, variables: Any) -> str | None:
        """`torch.nn.functional.relu` for `F.relu`, or None if it does not start from an import."""
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        if not isinstance(node, ast.Name) or node.id not in self.imports:
            return None
        if any(node.id in names for names in (variables, self.functions, self.constants)):
            return None
        return ".".join([self.imports[node.id], *reversed(parts)])


def operator_for(dotted: str) -> str | None:
    """The entry of the table that a dotted name calls. A few have other parameters under `F.`."""
    module, _, name = dotted.rpartition(".")
    candidates = {
        "torch": [name],
        "torch.ops.aten": [name],
        "torch.ops.prim": [name],
        "torch.special": [name],
        "torch.nn.functional": [f"F.{name}", name],
        "torch.linalg": [f"linalg_{name}"],
        "math": [name] if name in MATH_FUNCTIONS else [],
    }.get(module, [])
    return next(filter(is_known, candidates), None)


def is_method(function: ast.FunctionDef) -> bool:
    return [each.arg for each in function.args.args[:1]] == ["self"]


def read_script(text: str, file: str | None = None) -> Script:
    lines, file = registered(text, file, "script")
    script, found = Script(file), defaultdict(list)
    for statement in parsed(lines, file):
        for problem, node in _define(script, statement):
            found[problem].append(script.origin(node))
    for tree in (*script.functions.values(), *script.constants.values()):
        for problem, node in _problems(script, tree):
            found[problem].append(script.origin(node))
    if found:
        raise unsupported(dict(sorted(found.items(), key=lambda item: item[1][0].line)))
    if not script.functions:
        raise ScriptError(f"{file} defines no function")
    return script


def _define(script: Script, statement: ast.stmt) -> Iterator[tuple[str, Any]]:
    """Take in one statement from the top of the text, or from a class there."""
    match statement:
        case ast.FunctionDef(name="__init__") | ast.Expr(ast.Constant()) | ast.Pass():
            pass  # It would need PyTorch. What it would set is given as parameters.
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
            pass
        case ast.FunctionDef(name, decorator_list=decorators):
            if name in script.functions:
                yield f"a second function called {name}", statement
            script.functions[name] = statement
            for each in decorators:
                if ast.unparse(each).rpartition(".")[2] not in _DECORATORS:
                    yield f"@{ast.unparse(each)[:60]}", each
        case ast.ClassDef(body=body):
            for member in body:
                if not isinstance(member, ast.AnnAssign) or member.value:
                    yield from _define(script, member)
        case ast.Import(names) if all(n.name.partition(".")[0] in _IMPORTABLE for n in names):
            script.imports |= {each.asname: each.name for each in names if each.asname}
        case ast.ImportFrom(str(module), names) if module.partition(".")[0] in _IMPORTABLE:
            script.imports |= {n.asname or n.name: f"{module}.{n.name}" for n in names}
        case ast.Assign([ast.Name(name)], value):
            script.constants[name] = value
        case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            script.constants[name] = value
        case _:
            yield f"`{ast.unparse(statement).splitlines()[0][:60]}` outside a function", statement


def _problems(script: Script, tree: ast.AST) -> Iterator[tuple[str, Any]]:
    stored = (n for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    variables = {n.id for n in stored} | {n.arg for n in ast.walk(tree) if isinstance(n, ast.arg)}
    pending = [tree]
    if isinstance(tree, ast.FunctionDef):
        if tree.args.vararg or tree.args.kwarg:
            yield "*args or **kwargs", tree
        defaults = [*tree.args.defaults, *filter(None, tree.args.kw_defaults)]
        names = [each.arg for each in ast.walk(tree.args) if isinstance(each, ast.arg)]
        if len(set(names)) < len(names):
            yield "two parameters of one name", tree
        pending = [*defaults, *tree.body]
    while pending:
        node = pending.pop()
        problem, parts = _inspect(script, node, variables)
        if problem:
            yield problem, node
        pending += parts


def _inspect(script: Script, node: ast.AST, variables: set[str]) -> tuple[str | None, list[Any]]:
    """What is wrong with a node itself, and which of its parts will be evaluated."""
    match node:
        case ast.stmt() | ast.expr() if not isinstance(node, _SYNTAX):
            name = type(node).__name__
            return _KEYWORDS.get(name, f"`{name.lower()}`"), []
        case ast.Assert(test):  # A message is only shown, as it was written.
            return None, [test]
        case ast.Raise():
            return None, []
        case ast.AnnAssign(target, _, value):
            return None, [target, *filter(None, [value])]
        case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
            return "`else` after a loop", []
        case ast.Attribute(ctx=ast.Store()):
            return f"assigning to {ast.unparse(node)[:60]}", []
        case ast.Constant(bytes() | complex()):
            return f"a {type(node.value).__name__} literal", []
        case ast.Dict(keys) if None in keys:
            return "** in a dict", []
        case ast.Call():
            return _inspect_call(script, node, variables)
        case ast.Attribute() | ast.Name() if dotted := script.dotted(node, variables):
            return None if dotted in CONSTANTS else ast.unparse(node), []
        case ast.Attribute(value, name):
            is_fine = name in (*PROPERTIES, *FIELDS) or _starts_from_self(value)
            return None if is_fine else f"the attribute .{name}", [value]
        case ast.Name(name) if name not in variables and name not in script.constants:
            return f"the name {name}, which is not defined", []
    return None, list(ast.iter_child_nodes(node))


def _inspect_call(
    script: Script, call: ast.Call, variables: set[str]
) -> tuple[str | None, list[Any]]:
    arguments: list[Any] = [*call.args, *(each.value for each in call.keywords)]
    if any(each.arg is None for each in call.keywords):
        return "** in a call", arguments
    if dotted := script.dotted(call.func, variables):
        if dotted in ANNOTATING and len(call.args) == 2:
            return None, arguments[1:]
        return None if operator_for(dotted) else ast.unparse(call.func), arguments
    match call.func:
        case ast.Name(name):
            is_fine = name in (*script.functions, *BUILTINS, *ITERATORS)
            return None if is_fine else f"the function {name}", arguments
        case ast.Attribute(ast.Name("self"), name):
            return None if name in script.functions else f"the submodule self.{name}", arguments
        case ast.Attribute(value, name):
            is_fine = is_known(name) and not name.startswith("_")
            return None if is_fine else f"the method .{name}", [value, *arguments]
    return "a call of something that is computed", arguments


def _starts_from_self(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and node.id == "self"
