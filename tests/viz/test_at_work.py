import matplotlib.image
import numpy as np
import pytest
from typer.testing import CliRunner

import minifuser as mf
from minifuser.loops import as_one_step, bind
from minifuser_tui.cli import app
from minifuser_tui.programs import Request
from minifuser_viz import draw
from minifuser_viz.report import make_report

NASTY = "$\\frac$ '><script>document.title = 'hacked'</script>"


def coalescing():
    jitted = mf.jit(lambda a, b: a + b.T, options=mf.Options("gpu"))
    return mf.explain(jitted, *np.empty((2, 512, 512), np.float32))


def nastily_named():
    def schedule(nest):
        return as_one_step(nest, bind(nest, "i", "task"), NASTY, NASTY)

    jitted = mf.jit(np.exp, options=mf.Options(replace={"schedule": schedule}))
    return mf.explain(jitted, np.ones(4, np.float32))


def test_the_still_picture_is_a_slide_with_each_step_and_is_the_same_each_time(tmp_path):
    picture = draw(coalescing(), kernel=0)
    svg = picture._repr_svg_()
    for text in ("0. naive", "3. stage", "320 transactions for 96 loads and stores"):
        assert text in svg
    assert svg == picture._repr_svg_()
    draw(coalescing(), kernel=0, step="stage", dark=True).save(tmp_path / "one.png")
    pixels = matplotlib.image.imread(tmp_path / "one.png")
    assert pixels.shape[:2] == (1080, 1920) and pixels[0, 0, :3].max() < 0.2


def test_a_steps_name_stays_text():
    picture = draw(nastily_named(), kernel=0)
    assert "$\\frac$" in picture._repr_svg_() and "<script" not in picture._repr_svg_()
    assert "<script" not in picture._repr_html_()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kernel 1", "softmax has 1 kernel, counted from 0"),
        ("--kernel 0 --step fuse", "no step 'fuse'; they are naive, tasks"),
        ("--kernel 0 --memory", "goes only with step and dark"),
        ("--kernel 0 -o -", "it has no DOT"),
    ],
)
def test_the_command_says_what_cannot_be_drawn(flags, message):
    result = CliRunner().invoke(app, ["draw", "softmax", "f32[2,4]", *flags.split()])
    assert result.exit_code == 2 and message in " ".join(result.output.split())


@pytest.mark.browser
def test_in_a_notebook_a_step_goes_an_access_at_a_time(blank_page):
    frames = (draw(each, kernel=0)._repr_html_() for each in (coalescing(), nastily_named()))
    blank_page.set_content("".join(frames))
    card = blank_page.frames[1].locator(".card", has_text="2. workers")
    card.get_by_text("The whole step.").wait_for()
    whole = card.locator("canvas").nth(1).evaluate("canvas => canvas.toDataURL()")
    for _ in range(3):
        card.get_by_label("The next access").click()
    assert card.locator("output").inner_text() == (
        "Task 0 reads 8 elements of %b, by workers 0 to 7. "
        "That costs 8 transactions, and makes 10 so far."
    )
    assert card.locator("canvas").nth(1).evaluate("canvas => canvas.toDataURL()") != whole
    card.get_by_role("slider").press("End")
    assert "makes 320 so far" in card.locator("output").inner_text()
    other = blank_page.frames[2]
    assert NASTY in other.locator("b").last.inner_text() and "hacked" not in other.title()


@pytest.mark.browser
def test_in_the_report_a_step_plays_to_its_end(blank_page, tmp_path):
    report = make_report(
        Request("relu_tanh", ["f32[20]"] * 2, schedule="cpu").load().verification()
    )
    (tmp_path / "report.html").write_text(report.html, encoding="utf-8")
    blank_page.goto((tmp_path / "report.html").as_uri())
    card = blank_page.locator(".card").last
    card.get_by_text("The whole step.").wait_for()
    card.get_by_text("play", exact=True).click()
    card.get_by_text("makes 6 so far").wait_for()
    card.get_by_role("slider").press("ArrowLeft")
    assert "reads 4 elements" in card.locator("output").inner_text()
    assert blank_page.locator("#step-overview").is_visible()
