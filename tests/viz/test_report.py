import html
import re

import numpy as np
import pytest

import minifuser as mf
from compare import noise
from minifuser.checks.verification import Verification
from minifuser.loops import as_one_step, bind, split, vectorise
from minifuser_tui.programs import Request
from minifuser_viz.report import make_report
from miswriting import miswrite

NASTY = '</code></script><script>document.title = "hacked"</script> "é" \\n {{ 7 * 7 }}'
PROGRAM = f"""\
import numpy as np

def program(x):
    first = np.exp(x) * 1
    second = np.log(first)  # {NASTY}
    return np.sort(second) + first
"""
LOG_CALL = r"= log(_float\d*)?\("  # The driver's, or our own for the vector width.


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "user.py").write_text(PROGRAM, encoding="utf-8")
    call = Request(f"{folder / 'user.py'}:program", ["f32[4,5]"]).load()
    (folder / "report.html").write_text(make_report(call.verification()).html, encoding="utf-8")
    return folder / "report.html"


@pytest.mark.kernel
def test_it_has_every_part_and_refers_to_nothing_outside(report):
    markup = report.read_text(encoding="utf-8")
    text = html.unescape(re.sub(r"<[^>]*>", "", markup))
    for expected in (
        "program: 4 ops to fuse, now 2 kernels and 1 library call",
        f"second = np.log(first)  # {NASTY}",
        "- %first : f32[4,5] = mul(%exp, %const)",
        "illegal: cycle",
        "unsupported: library_call",
        "void fused(",
        "Every step and kernel agrees with NumPy.",
        "kernel 1exact",
        "Step 0: naive",
    ):
        assert expected in text
    assert markup.count("<script>") == 1
    assert set(re.findall(r'(?:src|href)="([^"]*)"', markup)) == {"data:,", "#checks"}


@pytest.mark.kernel
@pytest.mark.needs("a CPU")
def test_it_says_who_computes_each_product():
    def function(x):
        return np.tanh(x @ x), np.sort(x) @ np.sort(x.T)

    cpu = mf.jit(function, options=mf.Options("cpu"))
    text = re.sub(r"<[^>]*>", "", make_report(Verification(cpu, noise(4, 4))).html)
    assert "%matmul: in a kernel. Other work" in text and "%matmul.1: in BLAS. Nothing" in text
    assert "rewritten: product" not in text


def own_schedule(nest):
    blocks = bind(split(nest, "i", 2), "i1", "task")
    return vectorise(as_one_step(nest, blocks, NASTY, f"Why: {NASTY}"), "r")


def row_sums():
    jitted = mf.jit(
        lambda x: (x * x).sum(1), options=mf.Options(replace={"schedule": own_schedule})
    )
    return Verification(jitted, noise(6, 40))


@pytest.mark.kernel
def test_a_wrong_step_of_a_schedule_fails_the_report_though_the_kernel_is_right():
    verification = row_sums()
    miswrite(verification.compilation.kernels[0].steps[0]._kernel, "0 * load_0", "0 + load_0")
    report = make_report(verification)
    assert verification.first_divergence is None and not report.passed
    assert report.verdict.startswith("Mismatch, first in kernel 0, step 0 (naive).")
    assert html.unescape(report.html).count("✗ Not NumPy's answer") == 1


@pytest.mark.kernel
def test_of_many_kernels_it_shows_a_few_schedules_and_those_of_the_wrong(monkeypatch):
    monkeypatch.setattr("minifuser_viz.report.MOST_SCHEDULES", 2)
    unfused = mf.jit(lambda x: (y := -(x + x) - x) * y, options=mf.Options(skip=["fuse"]))
    verification = Verification(unfused, noise(5))
    miswrite(verification.compilation.kernels[3], "0 * load_0", "0 + load_0")
    markup = make_report(verification).html
    assert re.findall(r"<summary>Kernel (\d): naive", markup) == ["0", "3"]
    assert "Only 2 of the 4 kernels are here." in markup


@pytest.fixture
def page(blank_page, report):
    blank_page.goto(report.as_uri())
    return blank_page


def lit(page):
    def texts(selector):
        return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]

    kernel_lines = [text for text in texts("#kernels .lit code") if text.startswith("const")]
    return (
        texts("#source .lit .number"),
        texts("#graph .node.lit:not(.words):visible"),
        kernel_lines,
    )


def assert_log_is_lit(page):
    source, nodes, kernel = lit(page)
    assert source == ["5"]
    assert [node.removeprefix("~ ") for node in nodes] == ["log %second f32[4,5]"] * 2
    assert len(kernel) == 1 and re.search(LOG_CALL, kernel[0])


@pytest.mark.browser
@pytest.mark.parametrize(
    "target",
    [
        '#source .row:has-text("np.log")',
        '#step-overview .node:has-text("log")',
        '#kernels .row:has-text("= log")',
    ],
)
def test_choosing_in_any_pane_lights_up_the_other_two(page, target):
    assert lit(page) == ([], [], [])
    page.locator(target).last.click()
    assert_log_is_lit(page)


@pytest.mark.browser
def test_it_works_by_keyboard_alone(page):
    for key in ("Tab", "Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    assert_log_is_lit(page)
    for _ in range(3):
        page.keyboard.press("]")
    assert page.locator("[role=tabpanel]:visible").get_attribute("id") == "step-simplify"
    assert_log_is_lit(page)
    for key in ("Tab", "Tab", "Enter"):  # Past the tabs, into the picture.
        page.keyboard.press(key)
    assert lit(page)[1] == ["%x f32[4,5]"] * 2
    page.keyboard.press("Escape")
    assert lit(page) == ([], [], [])


@pytest.mark.browser
def test_a_schedule_shows_each_steps_reason_changes_opencl_and_check(page, tmp_path):
    (tmp_path / "own.html").write_text(make_report(row_sums()).html, encoding="utf-8")
    page.goto((tmp_path / "own.html").as_uri())
    naive, own, vectorised = page.locator(".slide").all()
    assert naive.locator("ins, del").count() == 0
    assert own.locator("h3").inner_text() == f"Step 1: {NASTY}"
    for expected in (f"Why: {NASTY}", "nest = split(nest, 'i', 2)", "✓ "):
        assert expected in own.inner_text()
    (removed,), added = (own.locator(f"{tag}:visible").all_inner_texts() for tag in ("del", "ins"))
    assert "range(6)" in removed and len(added) == 2 and "tasks(" in added[0]

    assert "float16" not in vectorised.inner_text()
    vectorised.locator("summary").click()
    assert "float16" in "".join(vectorised.locator("ins:visible").all_inner_texts())


@pytest.mark.browser
def test_at_a_phones_width_only_panes_scroll_sideways(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator('#source .row:has-text("np.log")').click(position={"x": 40, "y": 5})
    assert re.search(LOG_CALL, page.locator("#chosen").inner_text())
