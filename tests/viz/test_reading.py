"""The report in Chromium, as a reader uses it: with the mouse, the keyboard and a printer."""

import functools

import pytest

from minifuser_tui.programs import Request
from minifuser_viz.report import make_report

pytestmark = pytest.mark.browser

COMMENT = "a\N{IDEOGRAPHIC SPACE}b\N{NO-BREAK SPACE}c\N{ZERO WIDTH JOINER}d"
SOURCE = f"""\
import numpy as np
import minifuser as mf

def two_twos(x, w):
    a = x * 2
    b = a @ w  # {COMMENT} \N{RIGHT-TO-LEFT OVERRIDE} {"and so on, " * 20}
    c = b + 2
    return c

def repeated(x, mean):
    spread = np.exp(x - mean)
    return (x - mean) / spread

def pair(x):
    return x + 1, x * x

def swapped(graph):
    return mf.Graph(graph.inputs, graph.nodes, graph.outputs[::-1])

def same(x):
    return x
"""
SQUARES = ("f32[4,4]",) * 2


@pytest.fixture(scope="module")
def address_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "user.py").write_text(SOURCE, encoding="utf-8")

    @functools.cache
    def address(program, *inputs, replace="", **flags):
        own = [f"simplify={folder / 'user.py'}:{replace}"] * bool(replace)
        name = f"{folder / 'user.py'}:{program}" if inputs else program
        report = make_report(Request(name, inputs, replace=own, **flags).load().verification())
        file = folder / f"{len(list(folder.iterdir()))}.html"
        file.write_text(report.html, encoding="utf-8")
        return file.as_uri()

    return address


@pytest.fixture
def read(blank_page, address_of):
    def read(*arguments, **flags):
        blank_page.goto(address_of(*arguments, **flags))
        return blank_page

    return read


@pytest.fixture
def page(read):
    return read("two_twos", *SQUARES, products="blas")


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def lit_lines(page):
    return texts(page, "#source .lit .number")


def style(locator, name):
    return locator.evaluate("(each, name) => getComputedStyle(each)[name]", name)


def test_each_use_of_a_shared_constant_lights_its_own_line(page):
    for kernel, line in enumerate("57"):
        page.locator(f'[data-kernel=kernel-{kernel}] .row[role=button]:has-text("2.0f")').click()
        assert lit_lines(page) == [line]
        page.locator(f'#step-overview .node.kernel-{kernel}:has-text("2.0")').click()
        assert lit_lines(page) == [line]


def test_choosing_a_kernels_box_scrolls_to_that_kernel(read, monkeypatch):
    monkeypatch.setattr("minifuser_viz.report.MOST_SCHEDULES", 0)
    page = read("transformer_block")
    pane = page.locator("#kernels .scroller").bounding_box()
    for number in (4, 1):
        page.locator(f'#step-overview .node:has-text("Kernel {number}:")').click()
        own = page.locator(f"[data-kernel=kernel-{number}]").bounding_box()
        assert own["y"] < pane["y"] + pane["height"] / 2 < own["y"] + own["height"]
    assert page.locator("[data-kernel=kernel-0] .lit").count() == 0


def test_a_merged_op_lights_the_kernels_line_and_that_lights_both_uses(read):
    page = read("repeated", *SQUARES)
    page.locator('#step-overview .node[id*=panel0]:has-text("sub")').last.click()
    (line,) = lit_lines(page)
    assert line in ("11", "12")
    page.locator('#source .row:has-text("/ spread")').click()
    page.locator('#kernels .lit:has-text("load_0 - load_1")').click()
    assert lit_lines(page) == ["11", "12"]


def test_print_has_every_pass_and_schedule_and_cuts_nothing_off(page):
    page.locator("#theme").click()
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("[role=tabpanel]:visible").count() == page.locator("[role=tab]").count()
    assert page.locator(".slide:visible").count() == page.locator(".slide").count() > 4
    is_cut = "each => each.scrollWidth > each.clientWidth + 1 || getComputedStyle(each).maxHeight != 'none'"  # noqa: E501
    assert page.locator("html, .scroller, pre").evaluate_all(f"all => all.filter({is_cut})") == []
    assert style(page.locator("body"), "color") == "rgb(26, 26, 26)"


def test_the_arrows_scroll_code_sideways_and_turn_no_tab(page):
    page.locator("#source [role=button]").first.focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    assert page.locator("#source .scroller").evaluate("pane => pane.scrollLeft") == 120
    assert page.locator("#step-overview").is_visible()


def test_the_focused_line_stays_above_the_bottom_bar(page):
    page.set_viewport_size({"width": 1100, "height": 500})
    page.locator("#kernels [role=button]:visible").first.focus()
    for _ in range(page.locator("#kernels [role=button]").count()):
        page.keyboard.press("ArrowDown")
        line, bar = (page.locator(each).bounding_box() for each in (":focus", "#chosen"))
        assert line["y"] + line["height"] <= bar["y"]


def test_with_forced_colours_what_is_chosen_is_still_marked(page):
    page.emulate_media(forced_colors="active")
    page.locator('#step-overview .node:has-text("mul")').first.click()
    for pane in ("#source", "#kernels"):
        assert style(page.locator(f"{pane} .lit").first, "outlineStyle") == "solid"
        assert style(page.locator(f"{pane} .row:not(.lit)").first, "outlineStyle") == "none"
    chosen, other = page.get_by_role("tab").all()[:2]
    assert style(chosen, "borderTopWidth") != style(other, "borderTopWidth")


def test_a_reload_keeps_the_tab_and_the_theme(page):
    page.locator("#tab-simplify").click()
    page.locator("#theme").click()
    page.locator("header a").click()
    page.reload()
    assert page.locator("[role=tabpanel]:visible").get_attribute("id") == "step-simplify"
    assert page.locator("html").get_attribute("data-theme") == "dark"


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert style(page.locator("#source"), "backgroundColor") == "rgb(26, 26, 26)"
    assert "invert" in style(page.locator("svg").first, "filter")
    page.locator("#theme").click()
    assert style(page.locator("#source"), "backgroundColor") == "rgb(255, 255, 255)"


def test_a_picture_zooms_about_the_pointer_pans_and_fits_again(page):
    picture = page.locator("#step-overview .picture")
    svg, node = picture.locator("svg"), picture.locator('.node:has-text("mul")').first
    opened = svg.bounding_box()["width"]
    page.locator("#step-overview").get_by_label("Zoom in").click()
    page.keyboard.press("+")
    assert svg.bounding_box()["width"] == pytest.approx(opened * 1.4**2, abs=1)

    node.scroll_into_view_if_needed()
    box = node.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function(
        "([svg, width]) => svg.clientWidth > width", arg=[svg.element_handle(), opened * 2.5]
    )
    page.mouse.down()
    page.mouse.move(x - 50, y - 30, steps=3)
    page.mouse.up()
    box = node.bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    assert middle == pytest.approx((x - 50, y - 30), abs=2) and lit_lines(page) == []

    page.keyboard.press("0")
    assert picture.evaluate(
        "p => p.scrollWidth <= p.clientWidth && p.scrollHeight <= p.clientHeight"
    )


def test_with_fusion_skipped_it_says_so(read):
    text = read("repeated", *SQUARES, skip=("fuse",)).locator("#step-overview").inner_text()
    assert "Fusion was skipped" in text and "Nothing is left" not in text


def test_a_pass_that_only_swaps_results_shows_that_and_its_own_check(read):
    page = read("pair", "f32[4]", replace="swapped")
    page.locator("#tab-simplify").click()
    panel = page.locator("#step-simplify")
    assert "changes nothing" not in panel.inner_text()
    assert "Result 0 was %add, and is now %mul." in panel.inner_text()
    assert panel.locator('.node:has-text("~ %add")').count() == 2
    assert panel.locator(".check").inner_text().startswith("✗ Not NumPy's answer")
    assert texts(page, "#step-trace .check") == ["✓ Exactly NumPy's answer."]


def test_a_function_that_makes_no_node_still_shows_its_source(read):
    assert texts(read("same", "f32[4]"), "#source code") == ["def same(x):", "return x"]


def test_spaces_and_joiners_stay_but_a_change_of_direction_does_not(page):
    assert f"{COMMENT} ? and" in page.locator("#source").text_content()


@pytest.mark.parametrize("target", ["li.{}", ".words.{} text:has-text('blas')"])
def test_a_refusal_its_edge_and_its_lines_light_each_other(page, target):
    for end, lines in ((0, ["5", "6"]), (-1, ["6", "7"])):
        name = page.locator("#step-overview li[role=button]").nth(end).get_attribute("class")
        page.locator(f"#step-overview {target.format(name.split()[0])}").click()
        assert lit_lines(page) == lines
        (edge,), (refusal,) = (texts(page, f"#step-overview {x}.lit") for x in (".words", "li"))
        assert "blas" in edge and ("%b and %c" if end else "%a and %b") in refusal
    page.locator('#source .row:has-text("a = x")').click(position={"x": 60, "y": 5})
    (refusal,) = texts(page, "#step-overview li.lit")
    assert "%a and %b" in refusal and page.locator("#step-overview .words.lit").count() == 1
    assert page.locator("#step-overview .edge.lit").count() == 2  # To the words, and from them.


def test_a_row_of_the_times_lights_its_box_and_its_lines(blank_page, tmp_path):
    verification = Request("unfused_cycle", SQUARES).load().verification()
    (tmp_path / "timed.html").write_text(make_report(verification, timed=True).html, "utf-8")
    blank_page.goto((tmp_path / "timed.html").as_uri() + "?step=time")
    blank_page.locator('.times tr:has-text("sort, in NumPy")').click()
    (box,) = texts(blank_page, "#step-time .node.lit")
    assert box.startswith("sort %b") and box.endswith("%") and lit_lines(blank_page) == ["8"]
    assert blank_page.locator("#step-time .picture > svg:visible").count() == 2
    for frame in blank_page.locator("#step-time .frame").all():
        buttons, picture = (frame.locator(x).bounding_box() for x in (".tools", ".picture"))
        assert buttons["y"] + buttons["height"] <= picture["y"]
