"""Run a function of a script, statement by statement. source.py has checked what it may hold.

A loop or a branch simply runs, so on tracers it leaves no trace but the nodes that it made.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from minifuser.frontend.torchscript.aten import apply
from minifuser.frontend.torchscript.aten.reductions import Extremes
from minifuser.frontend.torchscript.aten.tensors import is_tensor
from minifuser.frontend.torchscript.running import (
    MAX_UNROLLED,
    Run,
    Self,
    as_argument,
    error_at,
    name_value,
    too_long,
)
from minifuser.frontend.torchscript.source import (
    BUILTINS,
    CONSTANTS,
    FIELDS,
    ITERATORS,
    PROPERTIES,
    Script,
    is_method,
    operator_for,
)

# fmt: off
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Mod: "remainder", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "__and__",
    ast.BitOr: "__or__", ast.BitXor: "__xor__", ast.LShift: "__lshift__", ast.RShift: "__rshift__",
    ast.USub: "neg", ast.Invert: "bitwise_not", ast.Not: "__not__",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.Is: "__is__", ast.IsNot: "__isnot__",
}
# fmt: on


class _Jump(NamedTuple):
    """A `return`, `break` or `continue` on its way out of the blocks round it."""

    statement: ast.stmt
    value: Any = None


def signature_of(function: ast.FunctionDef) -> inspect.Signature:
    """Without `self`. Each default is the text of its expression."""
    arguments, kind = function.args, inspect.Parameter
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    described = [
        *((*pair, kind.POSITIONAL_OR_KEYWORD) for pair in zip(positional, defaults, strict=True)),
        *(
            (*p, kind.KEYWORD_ONLY)
            for p in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        ),
    ]
    return inspect.Signature(
        [
            kind(
                each.arg,
                how,
                default=kind.empty if default is None else _Written(default),
                annotation=_Written(each.annotation) if each.annotation else kind.empty,
            )
            for each, default, how in described[is_method(function) :]
        ]
    )


class _Written(NamedTuple):
    tree: ast.expr

    def __repr__(self) -> str:
        return ast.unparse(self.tree).strip("'\"").removeprefix("torch.")


class Frame:
    """One call of one function."""

    def __init__(self, script: Script, run: Run, module: Self) -> None:
        self.script, self.run, self.module = script, run, module
        self.variables: dict[str, Any] = {}

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        function, callee = self.script.functions[name], Frame(self.script, self.run, self.module)
        origin, signature = self.script.origin(function), signature_of(function)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise error_at(origin, f"{name}{signature} was called wrongly: {error}") from None
        with self.run.calling(origin), self.run.at(origin):
            variables = {"self": self.module} if is_method(function) else {}
            for key, parameter in signature.parameters.items():
                item = given[key] if key in given else callee.evaluate(parameter.default.tree)
                variables[key] = as_argument(item, repr(parameter.annotation), key, origin)
            callee.variables = variables
            jump = callee.block(function.body)
        return jump.value if jump else None

    # Statements.

    def block(self, statements: Sequence[ast.stmt]) -> _Jump | None:
        for statement in statements:
            with self.run.at(self.script.origin(statement)):
                if jump := self._statement(statement):
                    return jump
        return None

    def _statement(self, statement: ast.stmt) -> _Jump | None:
        match statement:
            case ast.Assign(targets, value):
                item = self.evaluate(value)
                for target in targets:
                    self._assign(target, item)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.evaluate(value))
            case ast.AugAssign(target, operator, value):
                self._update(target, _OPERATORS[type(operator)], value)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Return(value):
                return _Jump(statement, value and self.evaluate(value))
            case ast.Break() | ast.Continue():
                return _Jump(statement)
            case ast.If(test, body, otherwise):
                return self.block(body if self.evaluate(test) else otherwise)
            case ast.For(target, items, body):
                return self._loop(self._each(target, items), body)
            case ast.While(test, body):
                return self._loop(self._as_long_as(test), body)
            case ast.Assert(test) if not self.evaluate(test):
                raise error_at(self.script.origin(statement), "this assertion failed")
            case ast.Raise():
                raise error_at(self.script.origin(statement), "the script raised an error")
        return None

    def _assign(self, target: ast.expr, item: Any) -> None:
        match target:
            case ast.Name(name):
                name_value(item, name)
                self.variables[name] = item
            case ast.Subscript(container, key):
                apply("_set_item", self.evaluate(container), self.evaluate(key), item)
            case ast.Tuple(targets) | ast.List(targets):
                for pair in zip(targets, _unpacked(self._items(item), targets), strict=True):
                    self._assign(*pair)
            case ast.Starred(inner):
                self._assign(inner, item)

    def _update(self, target: ast.expr, name: str, value: ast.expr) -> None:
        """`x += y` changes a tensor or a list in place, but only rebinds a number."""
        old, operand = self.evaluate(target), self.evaluate(value)
        if is_tensor(old):
            new = apply(name, old, operand, out=old)
        else:
            new = apply("extend" if (name, type(old)) == ("add", list) else name, old, operand)
        self._assign(target, new)

    def _loop(self, steps: Iterator[None], body: Sequence[ast.stmt]) -> _Jump | None:
        try:
            for _ in steps:
                jump = self.block(body)
                if jump and not isinstance(jump.statement, ast.Continue):
                    return jump if isinstance(jump.statement, ast.Return) else None
        finally:
            steps.close()  # type: ignore[attr-defined]
        return None

    def _each(self, target: ast.expr, expression: ast.expr) -> Iterator[None]:
        items = self._items(self.evaluate(expression))
        with self.run.looping(self.script.origin(expression), len(items)):
            for item in items:
                self._assign(target, item)
                yield

    def _as_long_as(self, test: ast.expr) -> Iterator[None]:
        for _ in range(MAX_UNROLLED):
            if not self.evaluate(test):
                return
            yield
        raise too_long(self.script.origin(test))

    def _items(self, iterable: Any) -> list[Any]:
        if isinstance(iterable, range) and iterable[MAX_UNROLLED:]:
            raise OverflowError(f"loops are unrolled, so a range may have {MAX_UNROLLED:,} steps")
        return apply("unbind", iterable) if is_tensor(iterable) else list(iterable)

    # Expressions.

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Name() | ast.Attribute() if dotted := self.script.dotted(node, self.variables):
                return CONSTANTS[dotted]
            case ast.Name(name) if name in self.script.constants:
                with (
                    self.run.calling(self.script.origin(node)),
                    self.run.at(self.script.origin(node)),
                ):
                    return Frame(self.script, self.run, self.module).evaluate(
                        self.script.constants[name]
                    )
            case ast.Name(name):
                raise error_at(self.script.origin(node), f"{name} is used before it is assigned")
            case ast.Attribute(value, name):
                return self._attribute(node, self.evaluate(value), name)
            case ast.BinOp(left, operator, right):
                return self._apply(node, _OPERATORS[type(operator)], self._all([left, right]))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.evaluate(operand)
            case ast.UnaryOp(operator, operand):
                return self._apply(node, _OPERATORS[type(operator)], [self.evaluate(operand)])
            case ast.BoolOp(operator, [*first, last]):
                for each in first:
                    if bool(result := self.evaluate(each)) == isinstance(operator, ast.Or):
                        return result
                return self.evaluate(last)
            case ast.Compare():
                return self._compare(node)
            case ast.IfExp(test, body, otherwise):
                return self.evaluate(body if self.evaluate(test) else otherwise)
            case ast.Subscript(container, key):
                return self._apply(node, "__getitem__", self._all([container, key]))
            case ast.Slice(start, stop, step):
                return slice(*(each and self.evaluate(each) for each in (start, stop, step)))
            case ast.Tuple(items):
                return tuple(self._all(items))
            case ast.List(items):
                return self._all(items)
            case ast.Dict(keys, values):
                return dict(zip(self._all(filter(None, keys)), self._all(values), strict=True))
            case ast.ListComp(item, clauses):
                outside, self.variables = self.variables, dict(self.variables)
                made = [self.evaluate(item) for _ in self._comprehension(clauses)]
                self.variables = outside
                return made
            case ast.Call():
                return self._call(node)
        raise error_at(self.script.origin(node), f"`{ast.unparse(node)}` cannot stand here")

    def _all(self, nodes: Iterable[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            items += self._items(self.evaluate(node.value)) if is_starred else [self.evaluate(node)]
        return items

    def _apply(self, node: ast.expr, name: str, args: Sequence[Any], **kwargs: Any) -> Any:
        with self.run.at(self.script.origin(node), doing=name.strip("_")):
            return apply(name, *args, **kwargs)

    def _attribute(self, node: ast.expr, owner: Any, name: str) -> Any:
        if isinstance(owner, Self):
            return owner.attribute(name, self.script.origin(node))
        if isinstance(owner, Extremes) and name in FIELDS:
            return getattr(owner, name)
        if is_tensor(owner) and name in PROPERTIES:
            return self._apply(node, PROPERTIES[name], [owner])
        raise error_at(self.script.origin(node), f"a {owner.__class__.__name__} has no .{name}")

    def _compare(self, node: ast.Compare) -> Any:
        result = True
        operands = pairwise(map(self.evaluate, [node.left, *node.comparators]))
        for operator in node.ops:
            if not result:
                break
            left, right = next(operands)
            if isinstance(operator, ast.In | ast.NotIn):
                result = (left in right) == isinstance(operator, ast.In)
            else:
                result = self._apply(node, _OPERATORS[type(operator)], [left, right])
        return result

    def _comprehension(self, clauses: Sequence[ast.comprehension]) -> Iterator[None]:
        if not clauses:
            yield
            return
        for _ in self._each(clauses[0].target, clauses[0].iter):
            if all(map(self.evaluate, clauses[0].ifs)):
                yield from self._comprehension(clauses[1:])

    def _call(self, node: ast.Call) -> Any:
        dotted = self.script.dotted(node.func, self.variables)
        if dotted == "torch.jit.annotate":
            return self.evaluate(node.args[-1])
        is_on_value = not dotted and isinstance(node.func, ast.Attribute)
        owner = self.evaluate(node.func.value) if is_on_value else None
        args = self._all(node.args)
        kwargs = {_KEYWORD_ALIASES.get(k.arg, k.arg): self.evaluate(k.value) for k in node.keywords}
        if dotted:
            return self._apply(node, operator_for(dotted), args, **kwargs)
        name = node.func.attr if is_on_value else node.func.id
        if isinstance(owner, Self) or (not is_on_value and name in self.script.functions):
            written = {k.arg: item for k, item in zip(node.keywords, kwargs.values(), strict=True)}
            return self.call(name, args, written)
        if is_on_value:
            # `x.where(condition, y)` is the one method whose tensor is not the first operand.
            args = [*args[:1], owner, *args[1:]] if name == "where" else [owner, *args]
            return self._apply(node, name, args, **kwargs)
        if name in ITERATORS:
            return self._iterator(name, args, kwargs)
        return self._apply(node, BUILTINS[name], args, **kwargs)

    def _iterator(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name == "range":
            return range(*args)
        if name == "zip":
            return list(zip(*map(self._items, args), strict=False))
        items = self._items(args[0])
        return items[::-1] if name == "reversed" else list(enumerate(items, *args[1:], **kwargs))


_KEYWORD_ALIASES = {"axis": "dim", "keepdims": "keepdim"}  # PyTorch takes NumPy's words too.


def _unpacked(items: list[Any], targets: Sequence[ast.expr]) -> list[Any]:
    stars = [at for at, target in enumerate(targets) if isinstance(target, ast.Starred)]
    if stars and len(items) >= len(targets) - 1:
        start, stop = stars[0], len(items) - (len(targets) - stars[0] - 1)
        items = [*items[:start], items[start:stop], *items[stop:]]
    if len(items) != len(targets):
        raise ValueError(f"there are {len(items)} values for {len(targets)} names")
    return items
