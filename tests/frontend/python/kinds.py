"""Every kind of thing that a jitted function can be given, and what Python can do with one."""

import collections
import collections.abc
import dataclasses
import enum
import fractions
import functools
import types
import typing

import numpy as np


class Config(dict):
    def act(self):
        return self["act"]


class Defaults(dict):
    def __missing__(self, key):
        return 7

    def __getitem__(self, key):
        return ("wrapped", super().__getitem__(key))


class Layers(list):
    def first(self):
        return self[0]


class Range(typing.NamedTuple):
    low: int
    high: int

    def width(self):
        return self.high - self.low


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Point:
    low: float
    high: float


@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Frozen:
    low: int
    high: int


class Plain:
    def __init__(self):
        self.low, self.forward = 1, abs


class Space(types.SimpleNamespace):
    pass


class OldSequence:
    def __getitem__(self, at):
        return (1, 2)[at]


class Quantity:
    """It has many special methods, and answers each in a way of its own."""

    def __add__(self, other):
        return "add"

    def __radd__(self, other):
        return "radd"

    def __divmod__(self, other):
        return "divmod"

    def __round__(self, digits=None):
        return "round"

    def __floor__(self):
        return "floor"

    def __complex__(self):
        return 2j

    def __bytes__(self):
        return b"bytes"

    def __index__(self):
        return 1

    def __lt__(self, other):
        return True

    def __copy__(self):
        return "copy"

    def __call__(self):
        return "call"

    def __enter__(self):
        return "enter"

    def __exit__(self, *error):
        return True

    def __format__(self, spec):
        return "format"

    def __repr__(self): return "repr"  # fmt: skip


class Lazy:
    def __getattr__(self, name):
        if name in ("low", "forward"):
            return 1
        raise AttributeError(name)


@collections.abc.Sequence.register
class Registered:
    def __len__(self):
        return 2

    def __getitem__(self, at):
        return (1, 2)[at]


class Sized(type):
    size = 3

    def __len__(cls):
        return 0

    def __instancecheck__(cls, item):
        return item == 2


class Empty(metaclass=Sized):
    pass


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


class Mode(enum.Enum):
    FAST = 1

    def low(self):
        return 1


class Metres(float):
    pass


class Name(str):
    pass


@typing.runtime_checkable
class HasForward(typing.Protocol):
    def forward(self): ...


@typing.runtime_checkable
class HasLow(typing.Protocol):
    low: int


def helper(n=2):
    return n


# Each makes a new object, where Python lets it.
KINDS = {
    "none": lambda: None,
    "bool": lambda: True,
    "int": lambda: 2,
    "huge int": lambda: int("9" * 30),
    "float": lambda: float("2.5"),
    "nan": lambda: float("nan"),
    "numpy's nan": lambda: np.nan,
    "complex": lambda: complex(1, 2),
    "fraction": lambda: fractions.Fraction(1, 2),
    "float subclass": lambda: Metres(2),
    "str": lambda: "".join(["a", "ct"]),
    "str subclass": lambda: Name("act"),
    "range": lambda: range(1, 3),
    "slice": lambda: slice(1, 2),
    "numpy float": lambda: np.float64(2.5),
    "numpy int": lambda: np.int32(2),
    "numpy bool": lambda: np.True_,
    "array": lambda: np.array([1.0, 2.0]),
    "array of no axes": lambda: np.array(2),
    "masked array": lambda: np.ma.array([1.0, 2.0]),
    "tuple": lambda: tuple(range(1, 3)),
    "tuple of nan": lambda: (np.nan, *range(1)),
    "list": lambda: [1, 2],
    "dict": lambda: {"act": "relu", "low": 1},
    "ordered dict": lambda: collections.OrderedDict(act="relu"),
    "default dict": lambda: collections.defaultdict(int, act="relu"),
    "mapping proxy": lambda: types.MappingProxyType({"act": "relu"}),
    "user dict": lambda: collections.UserDict(act="relu"),
    "set": lambda: {1, 2},
    "frozen set": lambda: frozenset({1, 2}),
    "deque": lambda: collections.deque([1, 2]),
    "dict subclass": lambda: Config(act="relu"),
    "dict with overrides": lambda: Defaults(act="relu"),
    "list subclass": lambda: Layers([1, 2]),
    "long list subclass": lambda: Layers([1] * 10_001),
    "named tuple": lambda: Pair(1, 2),
    "named tuple with a method": lambda: Range(1, 2),
    "dataclass": lambda: Point(1.0, 2.0),
    "frozen dataclass": lambda: Frozen(1, 2),
    "object": Plain,
    "bare object": object,
    "namespace": lambda: types.SimpleNamespace(low=1, forward=abs),
    "namespace subclass": lambda: Space(low=1),
    "old sequence": OldSequence,
    "registered sequence": Registered,
    "special methods": Quantity,
    "lazy attributes": Lazy,
    "enum": lambda: Colour.BLUE,
    "enum with a method": lambda: Mode.FAST,
    "class": lambda: Point,
    "class with a metaclass": lambda: Empty,
    "built-in class": lambda: float,
    "function": lambda: helper,
    "partial": lambda: functools.partial(helper, 3),
    "method": lambda: Range(1, 2).width,
    "built-in": lambda: sum,
    "ufunc": lambda: np.tanh,
    "module": lambda: np,
    "dtype": lambda: np.dtype("f4"),
}

# About `v`. `w` is made as `v` is, and `SAME` is a global that holds `v` itself.
EXPRESSIONS = r"""
    v is w; v is SAME; v is not SAME; v is np.nan; v is None; v is True; v is np.True_
    operator.is_(v, SAME); id(v) == id(SAME); [v][0] is v
    v == w; v != w; v == SAME; v < w; v == 2; v == (1, 2); (1, 2) == v; [1, 2] == v
    v == {"act": "relu"}; {"act": "relu"} == v; [v] == [SAME]; [v] == [w]; (1, 3) > v
    v in (np.nan, None); v in [SAME]; v in {SAME}; len({v, w, SAME}); [1, SAME].index(v)
    1 in v; "act" in v; np.nan in v; v in {1: 1, 2: 2}; v in range(3); v in "action"
    bool(v); not v; v or 3; len(v); list(v); tuple(v); sorted(v); [*reversed(v)]; dict(v); {**v}
    frozenset(v); next(iter(v), 5); iter(v) is None; operator.length_hint(v, 9); sum(v); max(v)
    v[0]; v[-1:]; v["act"]; v["other"]; (5, 6, 7)[v]; v.get("act"); v.count(1); v.low; v.real
    v + w; v + 1; 1 + v; (0,) + v; [0] + v; v * 2; "ab" * v; -v; abs(v); v | w; {"b": 1} | v
    divmod(v, 2); divmod(7, v); round(v); round(v, 1); pow(v, 2, 5); v @ w; v // 0
    int(v); float(v); complex(v); bytes(v); operator.index(v); math.floor(v); math.isnan(v)
    str(v); repr(v); f"{v}"; "%s" % v; "%s %s" % v; "%(act)s" % v; "%d" % v; "".join(v)
    "act".startswith(v); len(range(v)); collections.deque([], v).maxlen; Colour(v)
    float.hex(v); int.bit_length(v); dict.get(v, "act"); tuple.__len__(v); np.ndarray.sum(v)
    type(v) is type(w); type(v).__name__; type(v) in (int, float, list, dict, np.ndarray)
    v.__class__ is type(v); type(v) is Config; type(v) is type; type(type(v)) is type
    [*map(type, [v])] == [type(v)]; v.__name__; v.__doc__ is None; type(v).__module__
    isinstance(v, int); isinstance(v, float | tuple); isinstance(v, (dict, list)); callable(v)
    isinstance(v, type); isinstance(v, Config | Point); isinstance(v, np.ndarray | np.generic)
    isinstance(v, numbers.Real); isinstance(v, abc.Iterable); isinstance(v, abc.Hashable)
    isinstance(v, abc.Mapping); isinstance(v, typing.Sequence); isinstance(v, Empty)
    isinstance(v, HasForward); isinstance(v, HasLow); isinstance(v, HasLow | None)
    isinstance(v, typing.SupportsIndex); isinstance(2.0, v); issubclass(v, float)
    hasattr(v, "low"); hasattr(v, "__len__"); hasattr(v, "shape"); hasattr(v, "mro")
    hasattr(v, "__dict__"); hasattr(v, "size"); getattr(v, "value", 5); sorted(vars(v))
    operator.attrgetter("layout")(v); v(); helper(*v); helper(**v); hash(v) == hash(w)
    copy.copy(v) == v; copy.copy(v) is v; copy.deepcopy(v) == v; dataclasses.is_dataclass(v)
    np.iterable(v); np.isscalar(v); np.shape(v); np.ndim(v); np.asarray(v); np.zeros(v).shape
    np.dtype(v); np.finfo(v).bits; np.ones(2) * v; v * np.ones(2); np.arange(9.0).reshape(3, 3)[v]
"""

_PATTERNS = """
    {"act": "relu"}; {"act": _, **rest}; {}; (low, high); [1, *rest]; 2; 2.5; "act"; None; True
    Colour.BLUE; np.nan; int(); float(2.5); str(); dict(); tuple((1, 2)); list(); np.ndarray()
    np.floating(); Config(); Range(1, 2); Pair(1, high=2); Point(low=1); Frozen(1, 2); Empty()
    types.SimpleNamespace(low=1); abc.Iterable(); abc.Hashable(); abc.Mapping(); numbers.Real()
    HasLow(); object(low=1); type()
"""


def _split(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split("; ")]


# Each sets `answer`.
STATEMENTS = [
    *(f"answer = {expression}" for expression in _split(EXPRESSIONS)),
    *(f"match v:\n case {each}: answer = 1\n case _: answer = 0" for each in _split(_PATTERNS)),
    "low, high = v\nanswer = high",
    "answer = 0\nfor item in v: answer += 1",
    "with v as answer: pass",
    "answer = 1\nwith v: answer = float.hex(len(v))",
    "answer = 1\nwith Quantity(): answer = float.hex(v)",
    "answer = v\nanswer += w",
    "answer = v\ndel v[0]",
    "answer = v\nv[0] = 1",
    "answer = v\nv.low = 5",
    "answer = copy.copy(v)\nanswer[0] = 5",
    "assert v\nanswer = 1",
    "raise v",
]
