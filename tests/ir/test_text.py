import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, noise
from minifuser.ir.types import DTYPES
from minifuser.ops import GraphBuilder

TEXT = """\
graph(%a : f32[2,3],
      %b : f32[2,3, strides=[1,2]],
      %rate : float):
  %rate.1 : f32[] = from_python[dtype="f32"](%rate)  # model.py:4
  %d : f32[2,3] = FusionGroup_0(%a, %b, %rate.1)
  return (%d)
with FusionGroup_0 = graph(%a : f32[2,3],
      %b : f32[2,3, strides=[1,2]],
      %rate.1 : f32[]):
  %c : f32[2,3] = mul(%a, %b)  # model.py:3
  %d : f32[2,3] = sub(%c, %rate.1)  # model.py:4
  return (%d)"""


def constant_graph(array):
    builder = GraphBuilder()
    builder.add_output(builder.append("copy", array))
    return builder.build()


def test_text_prints_as_it_was_read_and_runs():
    graph, a, b = mf.parse(TEXT), noise(2, 3), noise(3, 2).T
    assert str(graph) == TEXT
    assert_same(mf.interpret(graph, a, b, 0.25), a * b - 0.25)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (40, 50)])
def test_any_constant_keeps_its_bits(dtype, shape):
    random_bytes = np.random.default_rng(0).bytes(int(np.prod(shape)) * dtype.itemsize)
    array = np.frombuffer(random_bytes, dtype).reshape(shape)
    array = np.asarray(array != 0) if dtype.kind == "b" else array
    text = str(constant_graph(array))
    assert str(mf.parse(text)) == text
    assert_same(mf.interpret(mf.parse(text)), array)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_special_numbers_survive(dtype):
    array = np.array([np.inf, -np.inf, np.nan, -0.0, np.finfo(dtype).smallest_subnormal], dtype)
    for constant in (array, *map(np.array, array)):
        assert_same(mf.interpret(mf.parse(str(constant_graph(constant)))), constant)


def test_every_step_of_a_compilation_parses_back_and_runs():
    def program(größe, w):
        y = np.sort(größe @ w, axis=-1)[:, ::-1] * -0.0 + np.array([np.inf, 1, 2], "f4")
        return np.concatenate([y - y.max(axis=0), größe])

    args = noise(2, 3), noise(3, 3)
    for step in mf.explain(program, *args).steps:
        assert str(mf.parse(str(step.graph))) == str(step.graph)
        assert_same(mf.interpret(mf.parse(str(step.graph)), *args), program(*args))


@pytest.mark.parametrize(
    "untidy",
    [
        TEXT.replace("\n", "\r\n"),
        "\ufeff" + TEXT,
        "\n\n" + TEXT.replace("\n", " \t\n\n    ") + "\n\n",
        TEXT.replace("  ", "\t"),
        TEXT.replace(" = ", "\u00a0=\u00a0"),
        "# A comment.\n" + TEXT,
    ],
    ids=["crlf", "byte-order mark", "indented", "tabs", "no-break spaces", "comment"],
)
def test_untidy_text_means_the_same(untidy):
    assert str(mf.parse(untidy)) == TEXT


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mul(%a, %b)", "mul(%a %b)", r"line 10, column 26: expected '\)' or ','"),
        ("mul(%a, %b)", "mul(%a, %z)", "line 10, column 27: %z is used before it is defined"),
        ("mul(%a, %b)", "mull(%a, %b)", "no op 'mull'; try 'mul'"),
        ("mul(%a, %b)", "mul(%a)", "mul takes 2 operand"),
        ("mul(%a, %b)", "mul[axis=1](%a, %b)", "mul has no attribute 'axis'"),
        ("%c : f32[2,3]", "%c : f32[3,2]", r"is f32\[2,3\], but is declared f32\[3,2\]"),
        ("%c : f32[2,3]", "%c : f33[2,3]", "line 10, column 8: 'f33' is not a dtype"),
        ("%c : f32[2,3]", "%c : f32[-2,3]", "-2 cannot be a size"),
        ("%c : f32[2,3]", "%a : f32[2,3]", "line 10, column 3: %a is defined twice"),
        ("= FusionGroup_0(", "= FusionGroup_1(", "line 5, .* needs a section of its own"),
        ('dtype="f32"', "dtype=3", "of kind int, not string"),
        (TEXT[60:], "", "line 2, .* the text ends"),
        ("mul(", "\x1b[1mmul(", r"line 10, column 19: .*colour codes.*\n.* = \?\[1mmul"),
        (TEXT, "", "line 1, column 1: expected 'graph'"),
        ('"f32"', "\u201cf32\u201d", "line 4, column 39: .* found '\u201c'"),
    ],
)
def test_bad_text_is_an_error_with_the_place_and_the_cause(old, new, message):
    with pytest.raises(mf.MinifuserError, match=message):
        mf.parse(TEXT.replace(old, new))


@pytest.mark.parametrize(
    "call",
    [
        "numpy::save[arguments=\"'stolen', _0\"]",
        "numpy::sort[arguments=\"__import__('os').getpid()\"]",
        'user::f[arguments="_0", function=<python>]',
    ],
)
def test_text_cannot_run_arbitrary_code(call):
    with pytest.raises(mf.MinifuserError, match=r"no op|neither a literal|cannot be read"):
        mf.parse(f"graph(%x : f32[2]):\n  %y : f32[2] = {call}(%x)\n  return (%y)")


def test_deep_nesting_is_refused_and_a_long_chain_is_not():
    deep = "[" * 5000 + "]" * 5000
    with pytest.raises(mf.MinifuserError):
        mf.parse(f"graph(%x : f32[2]):\n  %y = transpose[axes={deep}](%x)\n  return (%y)")
    chain = "".join(f"  %v{n + 1} = neg(%v{n})\n" for n in range(3000))
    graph = mf.parse(f"graph(%v0 : Tensor):\n{chain}  return (%v3000)")
    assert_same(mf.interpret(graph, noise(2)), noise(2))
