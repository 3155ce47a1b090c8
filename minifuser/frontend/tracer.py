"""The stand-ins for arrays and Python numbers. Using one adds a node to the trace.

NumPy hands a call over to any operand that has `__array_ufunc__` or `__array_function__`. These
classes turn operators and methods into such calls too, and dispatch.py records them all.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from minifuser.frontend.memory_order import Flags, Flat, byte_strides
from minifuser.frontend.storage import AnyView, Storage, read_view, write
from minifuser.frontend.trace import current_trace, is_tracing, refuse
from minifuser.ir import TensorType, Value
from minifuser.ir.types import PYTHON_SCALARS, DType, Shape
from minifuser.ops.callers import is_plumbing
from minifuser.ops.library import item_of
from minifuser.ops.views import View

# The name of each operator, in `operator` and as a special method, and its ufunc.
# fmt: off
ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
}
UNARY: dict[str, np.ufunc] = {
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}
COMPARISONS: dict[str, np.ufunc] = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal,
}
# Methods that are the NumPy function of the same name.
_FUNCTION_METHODS = {
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "cumprod",
    "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat",
    "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
}
# fmt: on
# NumPy looks for these attributes on any object, so a missing one is no reason to fall back.
_PROBED_BY_NUMPY = (
    "__array_interface__",
    "__array_priority__",
    "__array_struct__",
    "__array_wrap__",
)


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return current_trace().call(function, *args, **kwargs)


def refuse_nan_by_identity() -> NoReturn:
    """`nan == nan` is false, and yet `nan in [nan]` is true if they are one object."""
    refuse("Python compares two NaNs, which it may do by identity", "Use np.isnan")


class StandIn:
    """What both stand-ins share: NumPy's hooks, and the ways in which Python asks for a value."""

    @property
    def value(self) -> Value:
        raise NotImplementedError

    def pinned(self, use: str) -> Any:
        """The real number. It can be had only if it depends on no array argument."""
        return current_trace().pin(self.value, use)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pinned("a real array"), dtype)

    def __copy__(self) -> Any:
        return call(np.copy, self) if isinstance(self, np.ndarray) else self

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __bool__(self) -> bool:
        return bool(self.pinned("a branch"))

    def __int__(self) -> int:
        return int(self.pinned("int()"))

    def __float__(self) -> float:
        return float(self.pinned("a Python float"))

    def __complex__(self) -> complex:
        return complex(self.pinned("complex()"))

    def __index__(self) -> int:
        return operator.index(self.pinned("an index or a size"))

    def __round__(self, digits: int | None = None) -> Any:
        return call(round, self, digits)

    def __hash__(self) -> int:
        number = self.pinned("a dict or set")
        if number != number:
            refuse_nan_by_identity()
        return hash(number)

    def __format__(self, spec: str) -> str:
        return format(self.pinned("formatting"), spec)

    def __str__(self) -> str:
        # An exception may carry one out of its trace, as in `raise ValueError(total)`.
        return str(self.pinned("str()")) if is_tracing() else repr(self)

    def __repr__(self) -> str:
        try:
            return repr(self.pinned("repr()"))
        except LookupError:  # A debugger or a traceback, after the trace has ended.
            return object.__repr__(self)

    def __setattr__(self, name: str, item: Any) -> None:
        if not is_plumbing(sys._getframe(1)):
            refuse(f"setting an array's .{name} cannot be traced", "Make a new array instead")
        super().__setattr__(name, item)

    def _missing(self, name: str) -> Any:
        """An attribute that the real thing may have, but the stand-in has not."""
        real: type = self.__class__
        if name in _PROBED_BY_NUMPY or not hasattr(real, name):
            raise AttributeError(f"'{real.__name__}' object has no attribute '{name}'")
        if real is not np.ndarray or name == "tolist":
            return getattr(self.pinned(f".{name}"), name)
        refuse(f"an array's .{name} cannot be traced", "Use it outside the jitted function")


class Tracer(StandIn):
    """Stands in for an array, or with `is_scalar` for a NumPy scalar, which cannot change."""

    storage: Storage
    views: tuple[AnyView, ...]
    layout: TensorType
    is_scalar: bool
    _last_read: tuple[Value, Value] | None = None  # The storage's value then, and ours.

    def __init__(
        self, storage: Storage, views: tuple[AnyView, ...], layout: TensorType, is_scalar: bool
    ) -> None:
        # This goes past `__setattr__`, which is slow, and is there for the user's code.
        vars(self).update(storage=storage, views=views, layout=layout, is_scalar=is_scalar)

    @staticmethod
    def new(value: Value, is_scalar: bool = False) -> Tracer:
        """An array that shares memory with no other."""
        return Tracer(Storage(value, value.type), (), value.type, is_scalar)

    @property
    def value(self) -> Value:
        """What it holds now, which a write through any view of its storage may have changed."""
        if self._last_read is None or self._last_read[0] is not self.storage.value:
            value = self.storage.value
            for view in self.views:
                value = read_view(current_trace(), value, view)
            self._last_read = (self.storage.value, value)
        return self._last_read[1]

    def viewed(self, view: AnyView, layout: TensorType | None = None) -> Tracer:
        if layout is None:
            assert isinstance(view, View)
            layout = view.type_from(self.layout)
        value = read_view(current_trace(), self.value, view)
        # A scalar has no memory to share, so its view is that of a new array.
        storage = Storage(self.value, self.layout) if self.is_scalar else self.storage
        result = Tracer(storage, (*self.views, view), layout, self.is_scalar and not layout.rank)
        result._last_read = (storage.value, value)
        return result

    def overwrite(self, value: Value) -> None:
        if self.is_scalar:
            raise TypeError(f"'{self.__class__.__name__}' object does not support item assignment")
        write(self.storage, self.views, value)

    def pinned(self, use: str) -> Any:
        data = np.array(super().pinned(use))
        return data[()] if self.is_scalar else data

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """This is what `isinstance(x, np.ndarray)` asks."""
        return self.dtype.type if self.__dict__.get("is_scalar") else np.ndarray

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def ndim(self) -> int:
        return self.layout.rank

    @property
    def size(self) -> int:
        return self.layout.size

    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(np.real)
    imag = property(np.imag)
    flat = property(Flat)
    flags = property(lambda self: Flags(self.layout))
    strides = property(lambda self: byte_strides(self.layout))
    device = "cpu"

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Any) -> bool:
        if self.is_scalar:
            raise TypeError("a NumPy scalar is not iterable")
        return bool(np.any(self == item))

    def __getitem__(self, key: Any) -> Any:
        return call(operator.getitem, self, key)

    def __setitem__(self, key: Any, items: Any) -> None:
        call(operator.setitem, self, key, items)

    def __delitem__(self, key: Any) -> None:
        refuse("`del` on an array cannot be traced", "Use np.delete")

    def reshape(self, shape: Any, *more: Any, **options: Any) -> Any:
        return call(np.reshape, self, (shape, *more) if more else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, *args: Any, **options: Any) -> Any:
        return call(np.ndarray.astype, self, *args, **options)

    def copy(self, order: str = "C") -> Any:
        return self if self.is_scalar else call(np.copy, self, order)

    def flatten(self, order: str = "C") -> Any:
        return call(np.ravel, self, order).copy()

    def conj(self) -> Any:
        return call(np.conjugate, self) if self.dtype.kind == "c" else self

    conjugate = conj

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def sort(self, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = call(np.sort, self, operator.index(axis), *args, **options)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **options: Any) -> None:
        self[...] = call(np.partition, self, kth, operator.index(axis), *args, **options)

    def clip(self, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Any:
        return call(np.clip, self, min, max, *args, **options)

    def compress(self, condition: Any, *args: Any, **options: Any) -> Any:
        return call(np.compress, condition, self, *args, **options)

    def view(self, *args: Any, **options: Any) -> Any:
        if not args and not options:
            return self if self.is_scalar else self[...]
        result = call(np.ndarray.view, self[...], *args, **options)
        return result[()] if self.is_scalar else result

    def item(self, *index: Any) -> Any:
        return call(item_of, self, *index)

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTION_METHODS and hasattr(self.__class__, name):
            return partial(call, getattr(np, name), self)
        return self._missing(name)


class NumberTracer(StandIn):
    """Stands in for a Python int or float.

    It is not a subclass of `float`: `math.exp(x)` would then read the number directly, and the
    trace would never know.
    """

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def value(self) -> Value:
        return self._value

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return PYTHON_SCALARS[self._value.type.dtype.kind]

    def __floor__(self) -> Any:
        return self.pinned("math.floor").__floor__()

    def __ceil__(self) -> Any:
        return self.pinned("math.ceil").__ceil__()

    def __trunc__(self) -> Any:
        return self.pinned("math.trunc").__trunc__()

    def __getattr__(self, name: str) -> Any:
        return self._missing(name)


def _define_operators() -> None:
    """Each goes to dispatch.py as the function of `operator` that it is."""

    def forward(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *others: call(function, self, *others)

    def reflected(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, other: call(function, other, self)

    for name in (*ARITHMETIC, *UNARY, *COMPARISONS):
        setattr(StandIn, f"__{name}__", forward(getattr(operator, f"__{name}__")))
    for name in ARITHMETIC:
        setattr(StandIn, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
        setattr(Tracer, f"__i{name}__", forward(getattr(operator, f"__i{name}__")))
    for name, method in (("__divmod__", forward(divmod)), ("__rdivmod__", reflected(divmod))):
        setattr(StandIn, name, method)


_define_operators()
