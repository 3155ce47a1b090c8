import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest

import minifuser as mf
from compare import noise
from minifuser.display.folding import folded_kernels
from minifuser.display.products import not_fused
from minifuser.ops import GraphBuilder
from minifuser.ops.record import Role
from minifuser.passes.decisions import format_bytes
from minifuser_tui.examples import example_names
from minifuser_tui.programs import Request
from minifuser_viz import draw
from minifuser_viz.style import DARK, LIGHT, LOOKS
from processes import run_python


def explained(name):
    return Request(name).load().compilation()


def texts(picture):
    root = ElementTree.fromstring(picture._repr_svg_())
    return [
        each.text.strip() for each in root.iter("{http://www.w3.org/2000/svg}text") if each.text
    ]


def parts(picture, panel):
    """The attributes of one panel's nodes and visible edges, as Graphviz reads them."""
    graph = pygraphviz.AGraph(string=picture.source)
    nodes = [node for node in graph.nodes() if re.fullmatch(rf"panel{panel}_\d+", node)]
    edges = [edge for edge in graph.edges() if edge[0] in nodes]
    return [dict(node.attr) for node in nodes], [dict(edge.attr) for edge in edges]


def test_the_lifetimes_show_each_buffer_and_the_bytes_saved():
    compilation = explained("transformer_block")
    shown, memory = texts(draw(compilation, memory=True)), compilation._memory
    assert all(any(f"%{b.values[0].name}" in text for text in shown) for b in memory.buffers)
    assert any(format_bytes(memory.bytes_without_reuse) in text for text in shown)


@pytest.mark.parametrize("name", example_names())
def test_every_example_draws_with_its_totals_and_every_reason(name):
    compilation = explained(name)
    shown = texts(draw(compilation))
    numbers = {int(found[1]) for text in shown if (found := re.match(r"Kernel (\d+)", text))}
    assert numbers == {first for first, *_ in folded_kernels(compilation)}
    assert sum("moved" in text for text in shown) == 2
    for each in not_fused(compilation.decisions):  # The legend lists the reasons by verdict.
        if each.reason == "cycle" and "both read" in each.sentence:
            continue  # The path between the two is in the picture already.
        assert f"{each.verdict}:" in shown
        assert sum(each.reason in text.split(": ") for text in shown) >= 2


def test_a_product_in_blas_is_drawn_and_counted_as_a_library_call():
    def picture(products):
        return draw(Request("matmul", products=products).load().compilation())

    ours, theirs = texts(picture("kernel")), texts(picture("blas"))
    assert "product" in ours and not {"in BLAS", "library call"} & set(ours)
    assert {"in BLAS", "library call", "blas", "unprofitable:"} <= set(theirs)
    assert any(text.startswith("1 kernel, 1 library call, ") for text in theirs)
    assert "A kernel computes %matmul." in picture("kernel").source


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_the_name_picks_the_format(suffix, start, tmp_path):
    draw(explained("softmax")).save(tmp_path / f"softmax.{suffix}")
    (file,) = tmp_path.iterdir()
    assert file.read_bytes().startswith(start)


def test_a_node_has_the_same_colours_before_and_after():
    picture = draw(explained("two_layer_network"))
    before, after = (
        sorted((n["label"], n["fillcolor"], n["color"]) for n in parts(picture, p)[0])
        for p in (0, 1)
    )
    assert before == after and len(set(before)) > 10


def test_boxes_show_their_types_and_memory_is_heavier_than_registers():
    picture = draw(explained("lstm_cell"))
    before, after = (parts(picture, panel)[1] for panel in (0, 1))
    assert all("f32[512,1024]" in node["label"] for at in (0, 1) for node in parts(picture, at)[0])
    assert "f32" not in " ".join(texts(draw(explained("lstm_cell"), types=False)))
    heavy = [sum(float(edge["penwidth"]) > 2 for edge in each) for each in (before, after)]
    assert heavy == [len(before), 5 + 2]


def test_roles_differ_in_shape_and_text_is_legible_on_each():
    assert len({(look.shape, look.style) for look in LOOKS.values()}) == len(LOOKS)

    def luminance(colour):
        channels = np.frombuffer(bytes.fromhex(colour[1:]), np.uint8) / 255
        return channels**2.2 @ [0.2126, 0.7152, 0.0722] + 0.05

    for theme in (LIGHT, DARK):
        pairs = [(theme.ink, theme.tint(look.hue)) for look in LOOKS.values()]
        pairs += [(ink, theme.paper) for ink in (theme.faint, theme.alarm, *theme.kernels)]
        for pair in pairs:
            darker, lighter = sorted(map(luminance, pair))
            assert lighter / darker >= 4.5, pair  # WCAG's least contrast for text.


def test_the_dark_variant_has_dark_paper():
    assert f'bgcolor="{DARK.paper}"' in draw(explained("gelu"), dark=True).source


def test_a_passes_change_is_marked_in_text_and_not_only_in_colour():
    compilation = mf.explain(lambda x: np.exp(x)[1:] + 1, noise(4))
    shown = texts(draw(compilation, step="lift_views", changes=True))
    assert {"+ slice", "\N{MINUS SIGN} slice", "~ exp", "+ added", "~ rewritten"} <= set(shown)


def test_any_step_and_any_graph_can_be_drawn():
    compilation = explained("kmeans_step")
    for step in compilation.steps:
        assert f"kmeans_step: {step.name}" in texts(draw(compilation, step=step.name))
        assert "matmul" in texts(draw(mf.parse(str(step.graph))))
    builder = GraphBuilder()
    builder.add_output((builder.add_input("untyped") * 2).tanh())
    assert {"%untyped", "2", "mul", "tanh"} <= set(texts(draw(builder.build())))


def test_a_large_program_is_collapsed_unless_asked_not_to_be():
    block = explained("transformer_block")
    assert {"layer_norm", "attention + softmax", "gelu"} <= set(texts(draw(block)))
    assert "After fusion" not in texts(draw(block))
    assert "After fusion" in texts(draw(block, collapse=False))
    assert "Kernel 0: 9 ops" in texts(draw(explained("lstm_cell"), collapse=True))


@pytest.mark.parametrize("length", [30, 400])
def test_a_graph_too_large_to_lay_out_is_collapsed_or_refused(length):
    def tangle(x):
        y = x
        for _ in range(length):
            y = y * x + x
        return y

    compilation = mf.explain(tangle, noise(2))
    assert "Kernel 0" in draw(compilation).source
    with pytest.raises(mf.MinifuserError, match="too large to lay out"):
        draw(compilation, collapse=False)


def test_the_users_text_stays_text(tmp_path):
    nasty = 'é日本 "<b>&amp;\\N\\'
    file = tmp_path / "odd.py"
    file.write_text(f"def f(größe):\n    return größe * 2  # {nasty}\n", encoding="utf-8")
    call = Request(f"{file}:f", ["f32[2]"]).load()
    call.jitted.__name__ = nasty
    picture = draw(call.compilation())
    assert {nasty, "%größe"} <= set(texts(picture))
    links = ElementTree.fromstring(picture._repr_svg_()).iter("{http://www.w3.org/2000/svg}a")
    tooltips = [link.get("{http://www.w3.org/1999/xlink}title") for link in links]
    assert any(tooltip.endswith(f"# {nasty}") for tooltip in tooltips)


def test_the_same_program_gives_the_same_dot_and_draws_in_silence():
    script = """
        from minifuser_tui.programs import Request
        from minifuser_viz import draw
        picture = draw(Request("transformer_block").load().compilation(), collapse=False)
        picture._render("png")
        print(picture.source)
    """
    first, second = (run_python(script, PYTHONHASHSEED=seed, PATH="") for seed in "12")
    assert first.stdout == second.stdout and "digraph" in first.stdout
    assert first.stderr == ""


def test_threads_may_draw_at_once():
    picture = draw(explained("softmax"))
    with ThreadPoolExecutor(4) as pool:
        images = set(pool.map(lambda _: picture._repr_svg_(), range(8)))
    assert len(images) == 1 and images.pop().startswith("<svg")


def test_in_a_notebook_graphs_and_compilations_show_as_text():
    compilation = explained("softmax")
    assert repr(compilation).startswith("softmax: 5 ops to fuse")
    assert repr(compilation.steps[0].graph).startswith("graph(%x : f32[1024,1024]):\n")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda c: draw(np.tanh), "takes a Graph or the result of `explain`, not ufunc"),
        (lambda c: draw(c, step="fusion"), "no step 'fusion'; they are trace, "),
        (lambda c: draw(c, changes=True), "name it as the step"),
        (lambda c: draw(c).save("picture.gif"), r"end its name with \.svg"),
        (lambda c: draw(c).save("nowhere/picture.svg"), "there is no folder nowhere"),
        (lambda c: draw(mf.explain(lambda x: print(x), noise(2))), "is not compiled"),
    ],
)
def test_misuse_is_a_clear_error(attempt, message):
    with pytest.raises(mf.MinifuserError, match=message):
        attempt(explained("softmax"))


def test_every_role_has_a_look():
    assert {role.value for role in Role} <= LOOKS.keys()
