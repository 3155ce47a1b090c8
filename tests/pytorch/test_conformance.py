"""The table agrees with PyTorch on its own test database, or says what it does not do."""

import re
from collections import Counter

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

# docs/torchscript.md lists these too.
REFUSED = {
    "adaptive_avg_pool2d": "only a size that divides",
    "addmv": "the factor must be a whole number",
    "avg_pool2d": "expected a tensor of floats",
    "baddbmm": "the factor must be a whole number",
    "dropout": "it is random in training",
    "einsum": "only floats are supported|ellipsis",
    "F.batch_norm": "expected a batch with channels",
    "F.embedding": "max_norm and scale_grad_by_freq are not supported",
    "index_put": "accumulate=True is not supported",
    "narrow": "cannot differentiate",
    "norm": "'nuc'",
    "scaled_dot_product_attention": "dropout_p is not supported",
}


def test_the_table_on_op_info():
    from pytorch import op_info  # It takes seconds to load.

    found = [outcome for info in op_info.operators() for outcome in op_info.outcomes(info)]
    others = [each for each in found if each.verdict != op_info.AGREES]
    unlisted = [
        each
        for each in others
        if each.verdict == op_info.WRONG
        or not re.search(REFUSED.get(each.operator, "$."), each.detail)
    ]
    assert unlisted == []
    assert {each.operator for each in others} == set(REFUSED)
    counts = Counter((each.aspect, each.verdict) for each in found)
    print(counts)
    for aspect in ("value", "gradient", "error"):
        total = sum(each.aspect == aspect for each in found)
        assert total > 100 and counts[aspect, op_info.AGREES] >= 0.97 * total
