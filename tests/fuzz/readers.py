"""Each of minifuser's readers, with good samples to damage.

Any outcome but a result or a `MinifuserError` is a failure.
A long run, guided by coverage:  python tests/fuzz/readers.py READER -max_total_time=600
"""

import io
import json
import re
import sys
import warnings
import zipfile
from contextlib import nullcontext, suppress
from pathlib import Path

IS_GUIDED = __name__ == "__main__"
if IS_GUIDED:
    import atheris

with atheris.instrument_imports(include=["minifuser"]) if IS_GUIDED else nullcontext():
    import numpy as np

    import minifuser as mf
    from minifuser.codegen import CodeTemplate
    from minifuser.deploy.exported import mfz
    from minifuser_tui.inputs import check_input, made_up

X = np.arange(6, dtype=np.float32).reshape(2, 3)
RANDOM = np.random.default_rng(0)
SMALL = 10_000  # A text may ask for an array of any size, and one that is too large is not made.


def program(x, rate):
    y = np.sort(np.concatenate([x.T[::2] * rate, x[:, :2]]).astype("i2"), axis=0)
    return {"y": y.sum(0), "view": x[1:], "slope": mf.grad(lambda x: np.tanh(x @ x.T).mean())(x)}


def read_ir(text):
    graph = mf.parse(text)
    assert str(mf.parse(str(graph))) == str(graph)
    values = (*graph.inputs, *graph.producers)
    if all(value.known_type and value.type.size < SMALL for value in values):
        mf.explain(graph, *(made_up(value.type, RANDOM) for value in graph.inputs))


def call(program):
    """On arrays, which raises the errors, and then traced."""
    arguments = [X + at for at in range(len(program.__wrapped__.__signature__.parameters))]
    program.__wrapped__(*arguments)
    mf.explain(program, *arguments)


def read_script(text):
    module = mf.script(text, w=X)
    if not re.search(r"\b\d{3,12}\b|\de\d|\*\*|<<", text):
        call(module)


def read_dump(text):
    graph = mf.from_torchscript(text)
    if not re.search(r"=\[?-?\d{3,12}\b", text):
        call(graph)


def read_manifest(text):
    """With its checksum mended, since that would hide every other fault."""
    with zipfile.ZipFile(io.BytesIO(SAVED)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()[1:]}
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        manifest = json.loads(text)
        text = json.dumps(manifest | {"sha256": mfz._checksum(manifest, members)})
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in {"manifest.json": text.encode(errors="replace"), **members}.items():
            archive.writestr(name, content)
    mf.Function.deserialize(data.getvalue())._exported(X.copy(), 0.5)


def read_mfz(text):
    mf.Function.deserialize(text.encode("latin-1", "replace"))


def read_template(text):
    CodeTemplate(text).format(a="x\ny", b=["p", "q"], none=[])


SAVED = mf.export(lambda x, rate: program(x + X, rate), X.copy(), 0.5).serialize()
SCRIPT = """
def scaled(x: Tensor, by: float = 2.0) -> Tuple[Tensor, int]:
    return F.gelu(x * by), x.size(0)

def forward(self, x, y):
    a, b = torch.cat([x, y[None, 1]], dim=0).chunk(2, 1)
    for i in range(x.dim()):
        if i > 0 and len(a) != 1:
            a = scaled(a.t().contiguous().view(-1, 2), by=0.5)[0]
    x[:, 1:] += y.max(1, keepdim=True).values
    return [each.softmax(-1) for each in (a, b)], x @ self.w.T
"""
DUMP = """graph(%x.1 : Float(2, 3, strides=[3, 1], requires_grad=0, device=cpu),
      %y : Tensor):
  %yes : bool = prim::Constant[value=1]()
  %one : int = prim::Constant[value=1]() # a.py:1:2
  %axes : int[] = prim::Constant[value=[1, 0]]()
  %half : Double() = prim::Constant[value={0.5}]()
  %n : int = aten::size(%x.1, %one)
  %a : Tensor, %b : Tensor = prim::ConstantChunk[chunks=2, dim=0](%y)
  %z : Tensor = prim::Loop(%n, %yes, %x.1)
    block0(%i : int, %old : Tensor):
      %new : Tensor = prim::If(%yes)
        block0():
          %g : Tensor = prim::FusionGroup_0(%old, %half)
          -> (%g)
        block1():
          -> (%a)
      -> (%yes, %new)
  %t : Tensor = aten::permute(%z, %axes)
  %r : (Tensor, Tensor) = prim::TupleConstruct(%t, %b)
  return (%r)
with prim::FusionGroup_0 = graph(%0 : Tensor,
      %1 : Tensor):
  %2 : Tensor = aten::mul(%0, %1)
  return (%2)
"""
STEPS = mf.explain(mf.jit(program, options=mf.Options("plain")), X, 0.5).steps
READERS = {
    "ir": (read_ir, [str(STEPS[0].graph), str(STEPS[-1].graph)]),
    "script": (read_script, [SCRIPT]),
    "dump": (read_dump, [DUMP]),
    "manifest": (
        read_manifest,
        [zipfile.ZipFile(io.BytesIO(SAVED)).read("manifest.json").decode()],
    ),
    "mfz": (read_mfz, [SAVED.decode("latin-1")]),
    "input": (check_input, ["f32[128, 3].T", "-0.5e3", "data.npy", "bool[]"]),
    "template": (read_template, ["f($a${,b}) {\n  $b\n  ${none,} ${a}\n}"]),
}
TOKEN = re.compile(r"%?[\w.]+|\s+|.", re.DOTALL)
ODD_TOKENS = [
    *(
        "",
        "0",
        "-1",
        "2",
        "99999999999999999999",
        "1e999",
        "nan",
        "None",
        "null",
        "true",
        "[]",
        "()",
    ),
    *(
        "{}",
        '""',
        "'a'",
        "\0",
        "\ud800",
        "²",
        "é",
        "\n",
        ",",
        ":",
        "[",
        "(",
        "$",
        "f64",
        "bool",
        "c64",
    ),
]


def damaged(text, random):
    """Change a few tokens, mostly to others of their sort, so that much still parses."""
    tokens = TOKEN.findall(text)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        words = [at for at, token in enumerate(tokens) if token[-1:].isalnum()]
        at = (
            random.choice(words)
            if words and random.random() < 0.8
            else random.randrange(len(tokens))
        )
        sort = (tokens[at][:1] == "%", tokens[at].isdigit())
        alike = [t for t in tokens if t.strip() and (t[:1] == "%", t.isdigit()) == sort]
        tokens[at] = random.choice(alike if alike and random.random() < 0.6 else ODD_TOKENS)
    return "".join(tokens)


def try_reading(reader, text):
    with suppress(mf.MinifuserError), warnings.catch_warnings(action="ignore"):
        READERS[reader][0](text)


if IS_GUIDED:
    import tempfile

    name, encoding = sys.argv[1], "latin-1" if sys.argv[1] == "mfz" else "utf-8"
    with tempfile.TemporaryDirectory() as corpus:
        for number, sample in enumerate(READERS[name][1]):
            Path(corpus, str(number)).write_text(sample, encoding)
        atheris.Setup(
            [sys.argv[0], corpus, *sys.argv[2:]],
            lambda data: try_reading(name, data.decode(encoding, "replace")),
        )
        atheris.Fuzz()
