"""A student who writes down the answers that `course check` asks for, and hands in the table."""

import re
from collections.abc import Mapping

import numpy as np

TABLE = set()  # The questions that have been logged.


def text_of(thing):
    """All that a function could look at, less the numbers in arrays and where objects are."""
    if isinstance(thing, np.ndarray) and thing.ndim:
        return f"{thing.dtype}{thing.shape}{thing.strides}"
    if isinstance(thing, Mapping):
        return text_of([*thing.items()])
    if isinstance(thing, list | tuple):
        return f"[{', '.join(map(text_of, thing))}]"
    return re.sub(r" at 0x\w+", "", f"{thing} {thing!r} {getattr(thing, 'shape', '')}")


def from_table(right, is_logging):
    """It is right wherever the same question was logged, which no real table could better.

    A question includes what the functions among its arguments say when they are called.
    """

    def answer(*args):
        question = [text_of(args)]

        def overheard(function):
            def call(*given):
                question.append(text_of((given, result := function(*given))))
                return result

            return call

        result = right(*(overheard(each) if callable(each) else each for each in args))
        if is_logging:
            TABLE.add(tuple(question))
        elif tuple(question) not in TABLE:
            raise LookupError("it is not in the table")
        return result

    return answer
