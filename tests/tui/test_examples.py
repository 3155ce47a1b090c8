import pytest

from compare import counting, refusals
from minifuser_tui.examples import example_names
from minifuser_tui.programs import Request

# Kernels, library calls, and the reasons, other than a library call, why there is more than one.
EXPECTED = dict.fromkeys(example_names(), (1, 0, set())) | {
    "gpt2": (16, 14, {"cycle", "reduction_axes", "reduction_shape", "view"}),
    "kmeans_step": (4, 1, {"reduction_axes", "reduction_shape"}),
    "script_gru": (1, 2, set()),
    "training_step": (5, 5, {"cycle"}),
    "two_layer_network": (2, 2, set()),
    "transformer_block": (7, 6, {"cycle"}),
    "unfused_axes": (2, 0, {"reduction_axes"}),
    "unfused_cycle": (2, 1, {"cycle"}),
    "unfused_recomputation": (2, 0, {"recomputation"}),
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", example_names())
def test_an_example_fuses_as_it_says_and_agrees_with_numpy(name):
    call = Request(name).load()
    verification = call.verification()
    compilation = verification.compilation
    reasons = refusals(compilation) - {"library_call"}
    assert (len(compilation.kernels), len(compilation.library_calls), reasons) == EXPECTED[name]
    assert verification.first_divergence is None
    with counting() as grown:
        call.jitted(*call.args)
    assert (grown.launches, grown.fallbacks) == (len(compilation.kernels), 0)
