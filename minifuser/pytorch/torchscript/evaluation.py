"""Run a function of a script, statement by statement. source.py has checked what it may hold.

A loop or a branch simply runs, so on tracers it leaves no trace but the nodes that it made.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any, NamedTuple

from minifuser.pytorch.aten import apply
from minifuser.pytorch.aten.reductions import Extremes
from minifuser.pytorch.aten.scalars import is_true, not_too_large
from minifuser.pytorch.aten.tensors import is_tensor
from minifuser.pytorch.torchscript.running import (
    MAX_UNROLLED,
    Run,
    Self,
    Steps,
    as_argument,
    error_at,
    name_value,
)
from minifuser.pytorch.torchscript.signatures import signature_of
from minifuser.pytorch.torchscript.source import (
    ANNOTATING,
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
_LIST_UPDATES = {"add": "extend", "mul": "mul_"}  # For `items += more` and `items *= 2`.
_KEYWORD_ALIASES = {"axis": "dim", "keepdims": "keepdim"}  # PyTorch takes NumPy's words too.


class _Jump(NamedTuple):
    """A `return`, `break` or `continue` on its way out of the blocks around it."""

    statement: ast.stmt
    value: Any = None


class Frame:
    """One call of one function."""

    def __init__(self, script: Script, run: Run, module: Self) -> None:
        self.script, self.run, self.module = script, run, module
        self.variables: dict[str, Any] = {}

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        function, callee = self.script.functions[name], self._new_frame()
        origin, signature = self.script.origin(function), signature_of(function)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise error_at(origin, f"{name}{signature} was called wrongly: {error}") from None
        with self.run.calling(origin):
            variables = {"self": self.module} if is_method(function) else {}
            for key, parameter in signature.parameters.items():
                item = given[key] if key in given else callee.evaluate(parameter.default.tree)
                variables[key] = as_argument(item, repr(parameter.annotation), key, origin)
            callee.variables = variables
            jump = callee.block(function.body)
        return jump.value if jump else None

    def _new_frame(self) -> Frame:
        return Frame(self.script, self.run, self.module)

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
                return self.block(body if self._holds(test) else otherwise)
            case ast.For(target, items, body):
                return self._loop(self._each(target, items), body)
            case ast.While(test, body):
                return self._loop(self._as_long_as(test), body)
            case ast.Assert(test) if not self._holds(test):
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

        def updated(old: Any) -> Any:
            operand = self.evaluate(value)
            if is_tensor(old):
                return apply(name, old, operand, out=old)
            return apply(_LIST_UPDATES.get(name, name) if type(old) is list else name, old, operand)

        if isinstance(target, ast.Subscript):
            # The key is evaluated once. In `x[int(x.argmax())] -= 9`, it would change.
            place = self._all([target.value, target.slice])
            apply("_set_item", *place, updated(self._apply(target, "__getitem__", place)))
        else:
            self._assign(target, updated(self.evaluate(target)))

    def _loop(self, steps: Steps, body: Sequence[ast.stmt]) -> _Jump | None:
        with closing(steps):
            for _ in steps:
                jump = self.block(body)
                if jump and not isinstance(jump.statement, ast.Continue):
                    return jump if isinstance(jump.statement, ast.Return) else None
        return None

    def _each(self, target: ast.expr, expression: ast.expr) -> Steps:
        count, item_at = self._iterated(expression)
        with closing(self.run.counted(self.script.origin(expression), count)) as steps:
            for step in steps:
                self._assign(target, item_at(step))
                yield step

    def _iterated(self, node: ast.expr) -> tuple[int, Callable[[int], Any]]:
        """How many steps a loop over this makes, and a function that gives each step's item.

        As in TorchScript, the count is fixed at the start, but an item is read only at its step.
        So `for i, x in enumerate(sums): sums[i + 1] += x` sees what the step before wrote.
        """
        match node:
            case ast.Call(ast.Name(name), args) if name in self.script.functions or any(
                isinstance(each, ast.Starred) for each in args
            ):
                pass
            case ast.Call(ast.Name("zip"), [_, *_] as args, []):
                counts, readers = zip(*map(self._iterated, args), strict=True)
                return min(counts), lambda step: tuple(read(step) for read in readers)
            case ast.Call(ast.Name("enumerate"), [inner, *rest], keywords):
                count, read = self._iterated(inner)
                start = self._all([*rest, *(each.value for each in keywords)])
                numbered = list(enumerate(range(count), *start))
                return count, lambda step: (numbered[step][0], read(step))
        iterable = self.evaluate(node)
        items = iterable if type(iterable) is list else self._items(iterable)
        return len(items), items.__getitem__

    def _as_long_as(self, test: ast.expr) -> Steps:
        for step in self.run.open_ended(self.script.origin(test)):
            if not self._holds(test):
                return
            yield step

    def _holds(self, test: ast.expr) -> bool:
        return is_true(self.evaluate(test))

    def _items(self, iterable: Any) -> list[Any]:
        if isinstance(iterable, range) and iterable[MAX_UNROLLED:]:
            raise OverflowError(f"loops are unrolled, and this makes over {MAX_UNROLLED:,} steps")
        return list(apply("list", iterable))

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
                with self.run.calling(self.script.origin(node)):
                    return self._new_frame().evaluate(self.script.constants[name])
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
                    if is_true(result := self.evaluate(each)) == isinstance(operator, ast.Or):
                        return result
                return self.evaluate(last)
            case ast.Compare():
                return self._compare(node)
            case ast.IfExp(test, body, otherwise):
                return self.evaluate(body if self._holds(test) else otherwise)
            case ast.Subscript(container, key):
                return self._apply(node, "__getitem__", self._all([container, key]))
            case ast.Slice(start, stop, step):
                return slice(*(each and self.evaluate(each) for each in (start, stop, step)))
            case ast.Tuple(items):
                return not_too_large(tuple(self._all(items)))
            case ast.List(items):
                return not_too_large(self._all(items))
            case ast.Dict(keys, values):
                pairs = zip(self._all(filter(None, keys)), self._all(values), strict=True)
                return not_too_large(dict(pairs))
            case ast.ListComp(item, clauses):
                outside, self.variables = self.variables, dict(self.variables)
                made = [self.evaluate(item) for _ in self._comprehension(clauses)]
                self.variables = outside
                return not_too_large(made)
            case ast.Call():
                return self._call(node)
        raise error_at(self.script.origin(node), f"`{ast.unparse(node)}` cannot stand here")

    def _all(self, nodes: Iterable[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self._items(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return items

    def _apply(self, node: ast.expr, name: str, args: Sequence[Any], /, **kwargs: Any) -> Any:
        kwargs = {_KEYWORD_ALIASES.get(key, key): item for key, item in kwargs.items()}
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
            if all(map(self._holds, clauses[0].ifs)):
                yield from self._comprehension(clauses[1:])

    def _call(self, node: ast.Call) -> Any:
        dotted = self.script.dotted(node.func, self.variables)
        if dotted in ANNOTATING:
            return self.evaluate(node.args[-1])
        if not dotted and isinstance(node.func, ast.Attribute):
            return self._call_method(node, self.evaluate(node.func.value), node.func.attr)
        args, kwargs = self._arguments(node)
        if dotted and (operator := operator_for(dotted)):
            return self._apply(node, operator, args, **kwargs)
        name = ast.unparse(node.func)
        if name in self.script.functions:
            return self.call(name, args, kwargs)
        if name in ITERATORS:
            return self._iterator(name, args, kwargs)
        return self._apply(node, BUILTINS[name], args, **kwargs)

    def _call_method(self, node: ast.Call, owner: Any, name: str) -> Any:
        args, kwargs = self._arguments(node)
        if owner is self.module:
            return self.call(name, args, kwargs)
        if isinstance(owner, Self):
            raise error_at(self.script.origin(node), "a submodule cannot be called")
        # `x.where(condition, y)` is the one method whose tensor is not the first operand.
        args.insert(1 if name == "where" else 0, owner)
        return self._apply(node, name, args, **kwargs)

    def _arguments(self, node: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        args = self._all(node.args)
        return args, {each.arg: self.evaluate(each.value) for each in node.keywords if each.arg}

    def _iterator(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name == "range":
            return range(*args)
        if name == "zip":
            return list(zip(*map(self._items, args), strict=False))
        items = self._items(args[0])
        return items[::-1] if name == "reversed" else list(enumerate(items, *args[1:], **kwargs))


def _unpacked(items: list[Any], targets: Sequence[ast.expr]) -> list[Any]:
    stars = [at for at, target in enumerate(targets) if isinstance(target, ast.Starred)]
    if stars and len(items) >= len(targets) - 1:
        start, stop = stars[0], len(items) - (len(targets) - stars[0] - 1)
        items = [*items[:start], items[start:stop], *items[stop:]]
    if len(items) != len(targets):
        raise ValueError(f"there are {len(items)} values for {len(targets)} names")
    return items
