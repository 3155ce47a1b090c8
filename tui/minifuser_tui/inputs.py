"""From an INPUT on the command line to an argument."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from minifuser import MinifuserError
from minifuser.ir import TensorType
from minifuser.ir.memory import allocate
from minifuser.ir.types import DTYPES, PYTHON_SCALARS
from minifuser.passes.decisions import format_bytes
from minifuser.pytorch.recognising import with_arrays

MOST_BYTES = 4 * 10**9  # For one made-up array. A larger one is probably a typing mistake.
OWN = "_"  # In place of an INPUT: the one that the program brings for that parameter.

_ARRAY = re.compile(r"(?P<dtype>\w+)\[(?P<sizes>[^\[\]]*)\](?P<transposed>\.T)?")
_DTYPES = DTYPES | {dtype.name: dtype for dtype in DTYPES.values()}
_FORMS = "an INPUT is like 'f32[128,128]', 'f32[64,128].T', data.npy or 0.5"


def read_input(text: str, random: np.random.Generator) -> Any:
    if text.lower().endswith(".npy"):
        return _load(text)
    if match := _ARRAY.fullmatch("".join(text.split())):
        array = made_up(_array_type(text, match["dtype"], match["sizes"]), random)
        return array.T if match["transposed"] else array
    if text in ("True", "False"):
        return text == "True"
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    if text.startswith("-"):
        raise MinifuserError(f"there is no option {text}; --help lists them")
    if text.count("[") != text.count("]"):
        raise MinifuserError(
            f"bad INPUT {text!r}: close its bracket, and quote it if it has spaces"
        )
    raise MinifuserError(f"bad INPUT {text!r}: {_FORMS}")


def check_input(text: str) -> None:
    """Raise what `read_input` would for a mistyped INPUT, without making or loading an array."""
    if match := _ARRAY.fullmatch("".join(text.split())):
        _array_type(text, match["dtype"], match["sizes"])
    elif text != OWN and not text.lower().endswith(".npy"):
        read_input(text, np.random.default_rng())


def input_text(argument: Any) -> str:
    """The INPUT for an argument like this one, if there is any."""
    if type(argument) in (bool, int, float):
        return repr(argument)
    if not isinstance(argument := with_arrays(argument), np.ndarray):
        return OWN
    is_transposed = argument.flags.f_contiguous and not argument.flags.c_contiguous
    return (
        TensorType.of(argument.T).brief() + ".T"
        if is_transposed
        else TensorType.of(argument).brief()
    )


def _array_type(text: str, dtype: str, sizes: str) -> TensorType:
    if dtype.lower() not in _DTYPES:
        raise MinifuserError(f"bad INPUT {text!r}: the dtypes are {', '.join(DTYPES)}")
    words = sizes.removesuffix(",").split(",") if sizes else []
    if not all(re.fullmatch(r"[0-9]{1,18}", word) for word in words) or len(words) > 32:
        raise MinifuserError(f"bad INPUT {text!r}: give up to 32 whole sizes, with commas between")
    return TensorType.make(_DTYPES[dtype.lower()], map(int, words))


def made_up(type: TensorType, random: np.random.Generator) -> Any:
    """Floats are standard normal, integers run from 1 to 9, and booleans are a coin's toss."""
    if type.weak:
        return PYTHON_SCALARS[type.dtype.kind](0.5 if type.dtype.kind in "fc" else 2)
    span = 1 + sum(size * abs(step) for size, step in zip(type.shape, type.strides, strict=True))
    elements = max(math.prod(filter(None, type.shape)), 0 if type.is_dense else span)
    if (size := elements * type.dtype.itemsize) > MOST_BYTES:
        raise MinifuserError(
            f"{type} would take {format_bytes(size)}, and a made-up input may take "
            f"{format_bytes(MOST_BYTES)}; pass a larger one as a .npy file"
        )
    array = allocate(type)
    if type.dtype.kind in "fc":
        precision = np.float64 if type.dtype.char in "dD" else np.float32
        array[...] = random.standard_normal(type.shape, precision)
    else:
        array[...] = random.integers(*((0, 2) if type.dtype == bool else (1, 10)), type.shape, "u1")
    return array


def _load(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise MinifuserError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # A header is parsed as Python, so damage can raise anything.
        if "allow_pickle" in str(error):
            problem = "it holds Python objects, and unpickling could run code; save plain numbers"
        else:
            problem = f"it is not a whole array from np.save ({error})"
        raise MinifuserError(f"cannot read {path}: {problem}") from None
