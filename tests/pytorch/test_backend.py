"""`torch.compile(..., backend="minifuser")` gives what eager PyTorch does, and runs kernels."""

import copy
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

import minifuser as mf
from compare import counting
from pytorch.oracle import torch

nn, F = torch.nn, torch.nn.functional
pytorch_models = pytest.importorskip("pytorch_models")


@pytest.fixture(autouse=True)
def _afresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(model, **settings):
    return torch.compile(model, backend="minifuser", **settings)


@contextmanager
def kernels_run():
    with counting() as grown:
        yield grown
    assert grown.launches and not grown.fallbacks


def assert_close(got, expected):
    leaves = torch.utils._pytree.tree_leaves
    for ours, theirs in zip(leaves(got), leaves(expected), strict=True):
        scale = max(float(theirs.detach().nan_to_num().abs().max()), 1) if theirs.numel() else 1
        atol = 2e-5 * scale if theirs.is_floating_point() else 0
        torch.testing.assert_close(
            ours, theirs, rtol=0, atol=atol, equal_nan=True, check_stride=True
        )


def check(model, *inputs, **settings):
    with torch.no_grad(), kernels_run():
        assert_close(compiled(model, **settings)(*inputs), model(*inputs))


def training_steps(model, call, *inputs):
    """The losses and the weights after two steps, with one seed."""
    torch.manual_seed(1)
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.5), []
    for _ in range(2):
        optimiser.zero_grad()
        result = call(*inputs)
        losses.append(F.cross_entropy(result.flatten(1), torch.arange(len(result))))
        losses[-1].backward()
        optimiser.step()
    return losses, model.state_dict(), torch.rand(3)


def small_encoder(**settings):
    return nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, **settings)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "make",
    [
        *pytorch_models.SMALL[:2],
        *(pytest.param(each, marks=pytest.mark.slow) for each in pytorch_models.SMALL[2:]),
        *(pytest.param(each, marks=pytest.mark.slow) for each in pytorch_models.PRETRAINED),
    ],
)
def test_a_model_agrees_and_its_products_are_kernels(make):
    model, inputs = make()
    check(model.eval(), *inputs)
    calls = {str(node.kind) for node in mf.explain(model, *inputs).library_calls}
    assert not {kind for kind in calls if kind == "matmul" or kind.startswith("user::")}


@pytest.mark.kernel
@pytest.mark.parametrize(
    "make",
    [
        lambda: (
            nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Dropout(), nn.Linear(16, 4)),
            (4, 8),
        ),
        lambda: (small_encoder(), (2, 5, 32)),
        lambda: (small_encoder(dropout=0), (2, 5, 32)),  # Now attention is PyTorch's one operator.
        lambda: (
            nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.MaxPool2d(2)),
            (3, 2, 7, 7),
        ),
    ],
    ids=["mlp", "encoder", "flash", "convolution"],
)
def test_training_agrees_from_the_first_call_with_one_seed(make):
    ours, shape = make()
    theirs, x = copy.deepcopy(ours), torch.randn(shape)
    with kernels_run():
        got = training_steps(ours, compiled(ours), x)
    assert_close(got, training_steps(theirs, theirs, x))


@pytest.mark.kernel
@pytest.mark.parametrize("mask", ["none", "padding", "both"])
def test_the_encoders_fast_path_is_opened(mask):
    layer = small_encoder(norm_first=mask == "both", activation="gelu").eval()
    causal = torch.ones(5, 5, dtype=bool).triu(1) if mask == "both" else None
    padding = None if mask == "none" else torch.arange(5) >= torch.tensor([[3], [5]])
    inputs = torch.randn(2, 5, 32), causal, padding
    check(layer, *inputs)
    assert not mf.explain(layer, *inputs).library_calls


@pytest.mark.kernel
def test_results_have_pytorchs_strides_and_share_memory_as_its_do():
    def f(x, image):
        y = x.t() * 2
        return y, y[1:], y.expand(2, -1, -1), x.t().softmax(0), x[0], image.relu(), image[:1] + 1

    inputs = torch.randn(3, 4), torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    check(f, *inputs)
    y, part, *_, row, _, _ = compiled(f)(*inputs)
    y.zero_()
    assert not part.any() and row.data_ptr() == inputs[0].data_ptr()
    check(nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last), inputs[1])


@pytest.mark.kernel
def test_writes_constants_and_sizes_that_change():
    def f(x, total):
        total += x.sum() * torch.tensor([1.0, 2.0])
        return x.reshape(-1)[1:] / x.shape[0], x.shape[0] * 2

    ours = compiled(f)
    for rows in (3, 4, 9, 4):
        x, totals = torch.randn(rows, 2), torch.ones(2, 2)
        with kernels_run():
            got, size = ours(x, totals[0])
        assert_close((got, totals[0]), (f(x, totals[1])[0], totals[1]))
        assert size == rows * 2


@pytest.mark.kernel
def test_an_operator_that_the_table_lacks_runs_in_pytorch_between_kernels():
    def f(x):
        return torch.linalg.inv(x * 2).cummax(0).values.lgamma() + 1

    x = torch.randn(4, 4) + 3 * torch.eye(4)
    check(f, x)
    compilation = mf.explain(f, x)
    assert len(compilation.kernels) == 2 and "so PyTorch computes" in str(compilation)
    with pytest.raises(torch.linalg.LinAlgError):
        compiled(f)(torch.zeros(4, 4))


@pytest.mark.kernel
def test_random_operators_draw_in_their_order_and_tracing_draws_nothing():
    def f(x):
        unused, first = torch.rand(3), torch.randn_like(x)  # noqa: F841
        return torch.rand(4).sort().values + x, torch.bernoulli(first.sigmoid()), torch.rand(4)

    results = []
    for call in (compiled(f), torch.compile(f, backend="aot_eager")):
        torch.manual_seed(2)
        results.append((call(torch.ones(4)), torch.rand(2)))
    assert_close(*results)


def test_a_graph_in_bfloat16_runs_in_pytorch_with_one_warning():
    layer, x = nn.Linear(4, 4).bfloat16(), torch.ones(2, 4, dtype=torch.bfloat16)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", mf.FallbackWarning)
        ours = compiled(layer)
        for _ in range(2):
            ours(x).sum().backward()
    (warning,) = [each for each in caught if each.category is mf.FallbackWarning]
    assert "runs in PyTorch" in str(warning.message) and "bfloat16" in str(warning.message)
    assert torch.equal(ours(x), layer(x))
    with pytest.raises(mf.MinifuserError, match="bfloat16"):
        compiled(layer, options={"strict": True})(x)


@pytest.mark.kernel
@pytest.mark.parametrize("index", [-1, 5])
def test_a_wrong_index_raises_pytorchs_own_error(index):
    ours = compiled(nn.Embedding(5, 3))
    ours(torch.tensor([0, 4]))
    with pytest.raises(IndexError, match="index out of range in self"):
        ours(torch.tensor([0, index]))


@pytest.mark.kernel
def test_an_unaligned_weight_is_moved_once():
    layer = nn.Linear(4, 4)
    memory = bytearray(1) + layer.weight.detach().numpy().tobytes()
    layer.weight.data = torch.frombuffer(memory, dtype=torch.float32, offset=1).view(4, 4)
    expected = layer.weight.clone()
    check(layer, torch.ones(2, 4))
    assert layer.weight.data_ptr() % 4 == 0 and torch.equal(layer.weight, expected)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.drop = nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout()

    def forward(self, x):
        hidden = torch.tanh(self.first(x))
        return self.drop(self.norm(hidden))


def test_explain_has_the_users_lines_and_names_and_changes_nothing():
    net, x = Net(), torch.randn(5, 4)
    before = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    with counting() as grown:
        graph = mf.explain(net, x).steps[0].graph
    assert_close((net.state_dict(), torch.get_rng_state()), before)
    assert {"x", "first_weight", "norm_running_mean"} <= {value.name for value in graph.inputs}
    by_name = {node.name: node for node in graph.nodes}
    assert {"first", "hidden", "drop"} <= set(by_name) and not grown.builds
    assert by_name["hidden"].origin.text == "hidden = torch.tanh(self.first(x))"


def test_explain_shows_each_graph_of_a_function_that_dynamo_breaks():
    def f(x):
        x *= 2
        return x.exp() if x.sum() > 0 else x

    compilation = mf.explain(f, x := torch.ones(3))
    assert len(compilation.regions) == 2 and x.tolist() == [1, 1, 1]
    assert "Dynamo breaks the graph here: a branch on a tensor's values" in str(compilation)


def test_jit_says_what_to_write_for_a_tensor():
    with pytest.warns(
        mf.FallbackWarning, match=r"np\.from_dlpack\(x\.detach\(\)\).*torch\.compile"
    ):
        assert mf.jit(lambda x: x * 2)(torch.ones(2)).tolist() == [2, 2]


def test_jit_says_what_to_write_for_an_array_of_jaxs():
    x = pytest.importorskip("jax.numpy").ones(2)
    with pytest.warns(mf.FallbackWarning, match=r"Pass np\.from_dlpack\(x\), which"):
        mf.jit(lambda x: x * 2)(x)
    assert mf.explain(lambda x: x * 2, np.from_dlpack(x)).kernels
