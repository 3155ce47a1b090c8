import pytest

from compare import counting, refusals
from minifuser_tui.examples import example_names
from minifuser_tui.programs import Request

# Kernels, library calls, and the reasons, other than a library call, why there is more than one.
EXPECTED = dict.fromkeys(example_names(), (1, 0, set())) | {
    "gpt2": (12, 0, {"cycle", "product_loops", "reduction_axes", "reshape", "view", "wide_rows"}),
    "kmeans_step": (4, 0, {"cycle", "product_loops", "reduction_axes", "view"}),
    "training_step": (4, 0, {"product_loops"}),
    "two_layer_network": (2, 0, {"product_loops"}),
    "transformer_block": (7, 0, {"cycle", "few_rows", "reshape", "view", "wide_rows"}),
    "unfused_axes": (2, 0, {"reduction_axes"}),
    "unfused_cycle": (2, 1, {"cycle"}),
    "unfused_recomputation": (2, 0, {"recomputation"}),
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", example_names())
@pytest.mark.slow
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


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_the_transformer_block_takes_at_most_seven_launches_and_calls(schedule):
    compilation = Request("transformer_block", schedule=schedule).load().compilation()
    assert len(compilation.kernels) + len(compilation.library_calls) <= 7
    assert schedule == "cpu" or not compilation.library_calls


@pytest.mark.parametrize(
    ("name", "steps"), [("matmul", {"tile", "unroll", "stage"}), ("attention", {"online"})]
)
def test_the_examples_of_products_are_large_enough_for_their_whole_schedules(name, steps):
    (kernel,) = Request(name, schedule="cpu").load().compilation().kernels
    assert kernel.steps[0].name == "naive" and steps <= {step.name for step in kernel.steps}
