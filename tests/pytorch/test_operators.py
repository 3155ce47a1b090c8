"""Every operator gives PyTorch's dtype and values, from the source and from its printed graphs."""

import itertools
import re

import numpy as np
import pytest

from compare import noise
from minifuser.pytorch.aten.tensors import DTYPE_CODES
from pytorch.expressions import ARRAYS, FAMILIES, ONLY_IN_SOURCE, listed
from pytorch.oracle import check_expressions


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_of_operators(family):
    used = set(re.findall(r"\w+", FAMILIES[family]))
    arrays = {name: array for name, array in ARRAYS.items() if name in used}
    check_expressions(listed(FAMILIES[family]), ("eager", "inlined", "traced"), **arrays)


def test_what_only_source_can_say():
    check_expressions(listed(ONLY_IN_SOURCE), ["eager"], x=ARRAYS["x"], k=ARRAYS["k"])


@pytest.mark.parametrize("shape", [(3,), ()], ids=["with axes", "with none"])
def test_every_pair_of_dtypes_promotes_as_in_pytorch(shape):
    arrays = {f"a_{name}": (abs(noise(3)) * 3 + 1).astype(name) for name in DTYPE_CODES}
    others = {f"b_{name}": np.full(shape, 2, name) for name in DTYPE_CODES}
    pairs = itertools.product(arrays, [*others, "2", "2.5"])
    expressions = [f"{a} {sign} {b}" for a, b in pairs for sign in "*/"]
    check_expressions(expressions, ("source", "traced"), **arrays, **others)
