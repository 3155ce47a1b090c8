"""Pictures that a lecturer would put on a slide: folded, labelled, and with nothing in the way."""

import functools
import re
import struct
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from typer.testing import CliRunner

import minifuser as mf
from compare import noise
from minifuser.passes.decisions import format_bytes
from minifuser_tui.cli import app
from minifuser_tui.examples import example_names
from minifuser_tui.examples.gpt2 import gpt2, random_weights
from minifuser_tui.programs import Request
from minifuser_viz import draw
from minifuser_viz.drawing import LEAST_ZOOM

WHOLE_MODELS = ["12 layers", "gpt2", "training_step", "adam_step"]


@functools.cache
def explained(name):
    if name != "12 layers":
        return Request(name).load().compilation()
    weights = random_weights(np.random.default_rng(0), 12, 128, 100, 64)
    return mf.explain(gpt2, np.arange(64), 40, weights, 2)


def texts(picture):
    found = ElementTree.fromstring(picture._repr_svg_()).iter("{http://www.w3.org/2000/svg}text")
    return [each.text.strip() for each in found if each.text]


def laid_out(picture):
    graph = pygraphviz.AGraph(string=picture.source)
    graph.layout("dot")
    return graph


def rectangle(node):
    """Its middle and its size, in points."""
    size = [72 * float(node.attr[side]) for side in ("width", "height")]
    return np.array(node.attr["pos"].split(","), float), np.array(size)


def points_along(edge):
    controls = np.array([x.split(",") for x in edge.attr["pos"].split() if x[0] not in "es"], float)
    t = np.linspace(0, 1, 30)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack([weights @ controls[at : at + 4] for at in range(0, len(controls) - 1, 3)])


@pytest.mark.parametrize(
    ("name", "slide"), [*((x, False) for x in example_names()), *((x, True) for x in WHOLE_MODELS)]
)
def test_no_edge_runs_through_a_label(name, slide):
    graph = laid_out(draw(explained(name), slide=slide))
    rectangles = {node: rectangle(node) for node in graph.nodes()}
    for edge in (each for each in graph.edges() if each.attr["style"] != "invis"):
        assert not edge.attr.get("label")
        points = points_along(edge)
        for node, (middle, size) in rectangles.items():
            is_on_text = (abs(points - middle) < 0.35 * size).all(axis=1).any()
            assert node in edge or not is_on_text, (edge, node)


@pytest.mark.parametrize("name", WHOLE_MODELS)
def test_a_whole_model_reads_on_a_slide(name):
    slide = draw(explained(name), slide=True)
    assert struct.unpack(">II", slide._render("png")[16:24]) == (1920, 1080)
    assert slide.zoom >= LEAST_ZOOM


def test_a_slide_gives_up_detail_before_its_text_gets_small():
    kmeans = explained("kmeans_step")
    assert "Kernel 0: 3 ops" in texts(draw(kmeans, slide=True))
    assert "After fusion" in texts(draw(kmeans, slide=True, collapse=False))
    assert "After fusion" in texts(draw(explained("black_scholes"), slide=True))  # It is as wide.


def test_layers_that_repeat_are_drawn_once():
    shown = texts(draw(explained("12 layers")))
    assert shown.count("attention + softmax x 12") == 1 and "layer_norm x 11" in shown
    assert shown.count("next repeat") == 2 and sum(x.startswith("Kernel") for x in shown) == 9


def test_scalar_plumbing_is_written_into_the_ops_that_read_it():
    shown = texts(draw(explained("adam_step")))
    assert {"%m_hat (·, f(%step))", "(%rate, ·)", "new weights", "new m"} <= set(shown)
    assert not {"from_python", "pow", "host scalar"} & set(shown)
    assert "from_python" in texts(draw(explained("adam_step"), step="simplify", changes=True))


@pytest.mark.parametrize("options", [{}, {"collapse": True}, {"slide": True}])
@pytest.mark.parametrize(
    "function",
    [lambda x, n: (x * n, n + 1), lambda x, n: (x + 1, np.ones(3)), lambda x, n: x.size * n],
)
def test_a_number_or_a_constant_that_is_a_result_is_drawn(function, options):
    compilation = mf.explain(function, noise(4), 2.0)
    assert any(re.match("result|2 outputs", x) for x in texts(draw(compilation, **options)))


def test_each_buffer_is_drawn_at_its_address():
    compilation = explained("transformer_block")
    picture, memory = draw(compilation, memory=True), compilation._memory
    outlines = re.findall(
        r'title="[^"]* at [^"]*">\s*<polygon[^>]* points="([^"]*)"', picture._repr_svg_()
    )
    heights = [[-float(point.split(",")[1]) for point in each.split()] for each in outlines]
    spans = np.array([(min(each), max(each)) for each in heights])
    scale = memory.bytes / np.ptp(spans)  # The bytes in one point.
    wanted = [(buffer.offset, buffer.offset + buffer.bytes) for buffer in memory.buffers]
    assert np.abs((spans - spans.min()) * scale - wanted).max() < scale
    assert {"address", "0 B", format_bytes(memory.bytes), "hidden"} <= set(texts(picture))


def test_a_functions_name_stays_text():
    def top(x):
        return np.exp(x) * inner(x) + 1

    def inner(x):
        return x * 2

    top.__code__ = top.__code__.replace(co_name='<b>"\\N')
    shown = texts(draw(mf.explain(top, noise(4)), collapse=True))
    assert '<b>"\\N + inner' in shown


def test_the_flags_make_a_slide_without_types(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["draw", "softmax", "--slide", "--no-types", "-o", "s.svg"])
    svg = ElementTree.parse("s.svg").getroot()
    assert result.exit_code == 0 and (svg.get("width"), svg.get("height")) == ("960pt", "540pt")
    assert "f32" not in "".join(svg.itertext())
