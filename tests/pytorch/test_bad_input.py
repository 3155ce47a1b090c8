"""Text as people paste it, and text that is wrong."""

import textwrap

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, noise
from minifuser.pytorch.torchscript import running

x = noise(2, 3)
SOURCE = "def f(x):\n    y = x * 2\n    return y.abs()\n"
GRAPH = """\
graph(%x.1 : Tensor):
  %two : int = prim::Constant[value=2]() # model.py:2:12
  %y.1 : Tensor = aten::mul(%x.1, %two) # model.py:2:8
  %z : Tensor = aten::abs(%y.1)
  return (%z)
"""
PASTES = {
    "indented": lambda text: textwrap.indent(text, "     "),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "a byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n  \n"),
    "a code fence": lambda text: f"It crashes here:\n```python\n{text}```\nThanks!",
    "unbreakable spaces": lambda text: text.replace(" ", "\xa0"),
    "no last newline": str.rstrip,
}


def logged(text):
    lines = enumerate(text.splitlines(), 8)
    return "\n".join(f"[DUMP fuser.cpp:{number}] {line}" for number, line in lines)


@pytest.mark.parametrize("paste", PASTES)
def test_pasted_text_reads_as_clean_text_does(paste):
    for program in (mf.script(PASTES[paste](SOURCE)), mf.from_torchscript(PASTES[paste](GRAPH))):
        assert_same(program.__wrapped__(x), abs(x * 2))
        assert len(mf.explain(program, x).kernels) == 1


def test_a_log_prefix_is_read_past_or_named():
    assert_same(mf.from_torchscript(logged(GRAPH)).__wrapped__(x), abs(x * 2))
    with pytest.raises(mf.MinifuserError, match=r"Remove the prefix `\[DUMP fuser.cpp:8\]`"):
        mf.script(logged(SOURCE))


def test_everything_unsupported_is_listed_at_once():
    source = "def f(x):\n    x = torch.fft.fft(x)\n    del x\n    return x.svd() + x.svd()\n"
    with pytest.raises(mf.MinifuserError) as caught:
        mf.script(source)
    assert str(caught.value).splitlines()[1:] == [
        "  torch.fft.fft, on line 2",
        "  del, on line 3",
        "  the method .svd, on line 4",
    ]
    with pytest.raises(mf.MinifuserError, match="aten::svd, on line 3\n  aten::qr, on line 4"):
        mf.from_torchscript(GRAPH.replace("::mul", "::svd").replace("::abs", "::qr"))


@pytest.mark.parametrize(
    "statement",
    [
        "open('made', 'w')",
        "__import__('os').mkdir('made')",
        "x.tofile('made')",
        "x.__class__.__base__",
        "torch.save(x, 'made')",
    ],
)
def test_a_script_is_never_executed(statement, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source in (f"def f(x):\n    {statement}\n    return x", f"{statement}\n{SOURCE}"):
        with pytest.raises(mf.MinifuserError, match="not supported"):
            mf.script(source)(x)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no graph"),
        (SOURCE, "holds no graph"),
        (GRAPH[:-15], "ends before the graph does"),
        (GRAPH[:110], ":3: expected `%result"),
        (GRAPH.replace("(%y.1)", "(%q)"), ":4: %q is used but not defined"),
        (GRAPH.replace("%x.1, %two", "%x.1,\n%two"), ":4: .*Was a long line wrapped"),
        (GRAPH * 2, ":6: a second graph starts here"),
        (GRAPH.replace("aten::abs", "prim::FusionGroup_0"), "section .* is missing"),
    ],
)
def test_a_broken_graph_says_where(text, message):
    with pytest.raises(mf.MinifuserError, match=message):
        mf.from_torchscript(text)


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("def f(x:\n", [x], ":1: "),
        (GRAPH, [x], "from_torchscript reads"),
        ("X = 1", [x], "defines no function"),
        (SOURCE, [x, x], r"f\(x\) was called wrongly"),
        ("def f(x: Tensor): return x", [[1.0]], "x must be a NumPy array, not list"),
        (SOURCE, [x.astype(np.complex64)], "dtype complex64, which is not supported"),
        ("def f(x):\n  y = x\n  return x.mm(y)", [x], ":3: mm: "),
        ("def f(x):\n  assert x.dim() == 1\n  return x", [x], ":2: this assertion failed"),
    ],
)
def test_a_wrong_script_or_call_says_where(source, arguments, message):
    with pytest.raises(mf.MinifuserError, match=message):
        mf.script(source)(*arguments)


def test_a_branch_on_data_falls_back_with_the_scripts_line():
    module = mf.script("def f(x):\n    if x.sum() > 0:\n        return x\n    return -x")
    with pytest.warns(mf.FallbackWarning, match=":2: a branch"):
        assert_same(module(-abs(x)), abs(x))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("#" * (running.MAX_CHARACTERS + 1), "over 2,000,000 characters"),
        (f"def f(x): return {'-' * 150}x", "nested over 100 deep"),
        ("def f(x): return f(x)", "nested (over 100 deep|too deeply)"),
        ("def f(x):\n for i in range(999999999999): x = x + 1", "over 10,000 steps"),
        ("def f(x):\n for i in range(200):\n  for j in range(200): x = x + 1", "over 10,000 steps"),
        ("def f(x):\n while True: pass", "over 1,000 steps"),
        ("def f(x): return 9 ** 9 ** 9", ":1: pow: "),
        ("def f(x): return [0] * 999999999999", ":1: mul: "),
    ],
    ids=lambda each: each[:30],
)
def test_a_script_past_a_limit_is_refused(source, message):
    with pytest.raises(mf.MinifuserError, match=message):
        mf.script(source)(x)


def test_einsum_of_integers_is_refused_since_pytorchs_dtype_depends_on_its_path():
    with pytest.raises(mf.MinifuserError, match="einsum: only floats"):
        mf.script("def f(i):\n    return torch.einsum('ij->i', i)")(np.ones((2, 3), np.int32))
