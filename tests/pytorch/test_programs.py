"""Whole programs give what PyTorch gives, however they are read."""

import numpy as np
import pytest

import minifuser as mf
from compare import counting, noise
from pytorch.oracle import ROUTES, assert_agree, check, imported, quietly, tensors, torch
from script_programs import PROGRAMS

x, y = noise(4, 6), noise(4, 6, seed=1)

LANGUAGE = {
    "loops and branches over sizes": """
        def f(x, y):
            for i in range(x.size(0)):
                if i % 2 == 0:
                    x = x + y[i] * i
                elif i > 2:
                    continue
                else:
                    x = x.tanh()
            n = x.size(1)
            while n > 1:
                x, n = x * 0.5, n // 2
            return x
    """,
    "calls, keywords and defaults": """
        def scaled(x, by: float = 2.0, shift: Optional[Tensor] = None):
            return x * by if shift is None else x * by + shift

        def f(x, y):
            return scaled(x), scaled(x, shift=y), scaled(by=0.5, x=y)
    """,
    "tuples and lists": """
        def f(x, y) -> Tuple[Tensor, List[Tensor]]:
            rows: List[Tensor] = []
            for i, (a, b) in enumerate(zip(x.unbind(0), y.unbind(0))):
                rows.append(a * b + i)
            first, second = rows[0], rows[-1]
            return torch.stack(rows) + first, [each - second for each in rows[1:3]]
    """,
    "updates in place": """
        def f(x, y):
            z = x.clone()
            z[1] = y[0]
            z[:, 2:4] += 1
            view = z.t()
            view.mul_(2)
            x += z
            y.relu_().add_(x, alpha=2)
            return z
    """,
    "lists that change": """
        def f(x, y):
            sums, total = [1, 2, 3, 4], 0
            for i, each in enumerate(sums):
                sums[(i + 1) % 4] += each
            for i, (a, b) in enumerate(zip(sums, sums), 1):
                sums[3] = i
                total += a * b
            for each in sums:
                sums[3] = 7
                total += each
            same = sums
            same *= 2
            same += [5]
            return x * total + y * len(sums)
    """,
    "size arithmetic": """
        def f(x, y):
            rows, columns = x.size(0), x.shape[1]
            heads = x.view(rows, 2, columns // 2).permute(1, 0, 2)
            return heads.reshape(2 * rows, -1) / math.sqrt(3), y[:, : columns - rows]
    """,
}


@pytest.mark.parametrize("name", LANGUAGE)
def test_the_language(name):
    check(LANGUAGE[name], x, y, routes=("source", "inlined", "traced"))


def test_as_tensor_copies_only_to_convert():
    source = """
    def f(x, y):
        torch.as_tensor(x).zero_()
        torch.as_tensor(y, dtype=torch.float64).zero_()
        return x + y + torch.as_tensor([1.5])
    """
    check(source, noise(3), noise(3, seed=1))


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_a_pad_that_cuts_can_be_written_through_a_view(mode):
    source = f"""
    def f(x):
        padded = F.pad(x, [-1, 2], mode='{mode}')
        padded.view(-1)[::3].zero_()
        return padded
    """
    check(source, x)


def test_numbers_as_arguments():
    source = """
        def f(x, n: int, rate: float, flag: bool):
            for _ in range(n):
                x = x * rate + n
            return (x if flag else -x), n + 1, rate / 2
    """
    for numbers in [(2, 0.5, True), (0, 2.0, False)]:
        check(source, x, *numbers, routes=("source", "scripted", "code"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_fusers_classic_programs(name):
    source, arguments, _ = PROGRAMS[name]
    check(source, *arguments, routes=(*ROUTES, "code"))


@pytest.mark.kernel
@pytest.mark.parametrize("products", [None, "blas"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_their_printed_graphs_run_as_one_kernel(name, products):
    source, arguments, count = PROGRAMS[name]
    with imported(source) as module:
        expected = module.f(*tensors(arguments))
        graphs = torch.jit.script(module.f), torch.jit.trace(module.f, tensors(arguments))
    for graph in graphs:
        options = mf.Options(products=products)
        program = mf.jit(mf.from_torchscript(str(graph.graph)), options=options)
        with counting() as grown:
            assert_agree(program(*arguments), expected)
        assert (grown.launches, grown.fallbacks) == (1, 0)
        assert len(mf.explain(program, *arguments).library_calls) == (count if products else 0)


@pytest.mark.kernel
@pytest.mark.parametrize("how", ["script", "trace"])
def test_a_module_with_its_state_dict(how):
    nn = torch.nn
    layers = nn.Linear(6, 8), nn.GELU(), nn.LayerNorm(8), nn.Dropout(), nn.Linear(8, 3)
    model = nn.Sequential(*layers, nn.Softmax(-1)).eval()
    with quietly():
        module = torch.jit.script(model) if how == "script" else torch.jit.trace(model, tensors(x))
    parameters = {name: each.numpy() for name, each in model.state_dict().items()}
    with counting() as grown:
        got = mf.from_torchscript(str(module.inlined_graph), **parameters)(x)
    assert_agree(got, model(tensors(x)))
    assert (grown.launches, grown.fallbacks) == (2, 0)


def test_a_graph_that_pytorch_has_fused_already():
    source, arguments, _ = PROGRAMS["LSTM"]
    with imported(source) as module, torch.jit.fuser("fuser1"):
        # This build of PyTorch may have no LLVM. Its interpreter fuses the same groups.
        needed_llvm = torch._C._jit_get_te_must_use_llvm_cpu()
        torch._C._jit_set_te_must_use_llvm_cpu(False)
        try:
            scripted = torch.jit.script(module.f)
            for _ in range(3):
                expected = scripted(*tensors(arguments))
            text = str(torch.jit.last_executed_optimized_graph())
        finally:
            torch._C._jit_set_te_must_use_llvm_cpu(needed_llvm)
    assert "with prim::TensorExprGroup_0" in text
    program = mf.from_torchscript(text)
    assert_agree(program.__wrapped__(*arguments), expected)
    assert len(mf.explain(program, *arguments).kernels) == 1


def test_a_traced_number_is_told_from_a_tensor_by_its_result():
    source = "def f(i):\n    return i * 0.5, i * torch.tensor(0.5, dtype=torch.float64)"
    check(source, np.arange(3), routes=("traced",))
