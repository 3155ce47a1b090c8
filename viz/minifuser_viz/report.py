"""One HTML file that shows a whole compilation, and needs no server or network."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from minifuser import Compilation, MinifuserError
from minifuser.checks.profile import Profile, profile_of
from minifuser.checks.schedules import check_schedules
from minifuser.checks.verification import Check, Verification
from minifuser.codegen.kernel import Kernel
from minifuser.display.accesses import at_work
from minifuser.display.changes import Changes, changes_between
from minifuser.display.checks import (
    CHECK_HEADINGS,
    ERROR_NOTE,
    check_row,
    in_order,
    outcome,
    verdict,
)
from minifuser.display.folding import folded_decisions, folded_kernels, times
from minifuser.display.links import Link, kernel_links
from minifuser.display.names import kernel_title
from minifuser.display.products import is_placement, not_fused, placements
from minifuser.display.regions import causes, marked_source
from minifuser.display.schedules import MARKS_NOTE, slides_of
from minifuser.display.sources import Excerpt, program_source
from minifuser.display.text import fusion_note, headline, totals
from minifuser.display.times import (
    TIME_HEADINGS,
    TIME_NOTE,
    heats,
    name_of,
    roofline_sentence,
    slowest_first,
    time_row,
)
from minifuser.ir.printer import format_graph
from minifuser.passes.decisions import format_bytes
from minifuser.passes.steps import Step
from minifuser_viz.classes import Classes
from minifuser_viz.drawing import TooLargeToDraw, draw_hot_graph, draw_with
from minifuser_viz.pages import TEMPLATES
from minifuser_viz.panel import Pen
from minifuser_viz.picture import Picture
from minifuser_viz.player import player_markup
from minifuser_viz.style import LIGHT
from minifuser_viz.times import draw_roofline

# Each step of a schedule is built, run and listed, so a large program shows only some.
MOST_SCHEDULES = 8
# Python takes some seconds to interpret all the steps of a schedule, so fewer still are played.
MOST_PLAYED = 3


@dataclass(frozen=True)
class Line:
    number: int
    markup: Markup
    classes: str  # Empty if it is linked to nothing.


@dataclass(frozen=True)
class Report:
    html: str
    verdict: str
    passed: bool


def make_report(
    verification: Verification,
    whole: Compilation | None = None,
    region: int = 0,
    timed: bool = False,
) -> Report:
    """If the function is split, `whole` is its compilation, and the rest is about one region.

    `timed` adds where the time goes, if the results are right and there is a device.
    """
    schedules = check_schedules(verification, _kernels_with_steps(verification))
    inside = [check for own in schedules.values() for check in own]
    text = verdict(verification, schedules=inside)
    passed = all(check.passed for check in in_order(verification, inside))
    split = _split(whole, region) if whole and whole.regions else None
    can_time = passed and verification.can_launch and verification.compilation.kernels
    profile = profile_of(verification) if timed and can_time else None
    return Report(_html(verification, schedules, text, passed, split, profile), text, passed)


def _kernels_with_steps(verification: Verification) -> list[int]:
    """The numbers of those whose schedules are shown: the wrong ones, then those of one layer."""
    wrong = [at for at, check in enumerate(verification.kernels) if not check.passed]
    firsts = [first for first, *_ in folded_kernels(verification.compilation)]
    numbers = [*dict.fromkeys([*wrong, *firsts])]
    return sorted(numbers[:MOST_SCHEDULES])


def _html(
    verification: Verification,
    schedules: dict[int, tuple[Check, ...]],
    verdict: str,
    passed: bool,
    split: dict[str, Any] | None,
    profile: Profile | None,
) -> str:
    compilation, classes = verification.compilation, Classes(verification.compilation)
    steps = compilation.steps
    overview = _picture(compilation, classes, "overview")
    traced_lines = {node.origin for node in steps[0].graph.nodes}
    return TEMPLATES.get_template("report.html").render(
        compilation=compilation,
        headline=headline(compilation),
        split=split,
        verdict=verdict,
        passed=passed,
        overview=overview,
        times=_times(compilation, profile, classes) if profile else None,
        products=placements(folded_decisions(compilation, compilation.decisions)),
        refusals=folded_decisions(compilation, not_fused(compilation.decisions)),
        times_mark=times,
        titles=[
            kernel_title(at, x.group.subgraph.nodes) for at, x in enumerate(compilation.kernels)
        ],
        fusion_note=fusion_note(compilation),
        classes=classes,
        outcome=outcome,
        excerpts=[_excerpt(each, traced_lines, classes) for each in program_source(verification)],
        steps=[
            _step(compilation, before, step, classes)
            for before, step in zip((None, *steps), steps, strict=False)
        ],
        kernels=[
            _kernel(kernel, [classes.of(link) for link in own])
            for kernel, own in zip(compilation.kernels, kernel_links(compilation), strict=True)
        ],
        schedules={
            number: _schedule(compilation.kernels[number], own) for number, own in schedules.items()
        },
        players={number: _player(compilation, number) for number in [*schedules][:MOST_PLAYED]},
        marks_note=MARKS_NOTE,
        checks=[(check, check_row(check)) for check in verification.checks],
        step_checks=verification.steps,
        check_headings=CHECK_HEADINGS,
        error_note=ERROR_NOTE,
        format_bytes=format_bytes,
        light_syntax=_syntax_colours("xcode", "light"),
        dark_syntax=_syntax_colours("github-dark", "dark"),
    )


def _syntax_colours(style: str, theme: str) -> Markup:
    formatter: Any = HtmlFormatter(style=style)
    return Markup("\n".join(formatter.get_token_style_defs(f"[data-theme={theme}] .code")))


def _split(whole: Compilation, region: int) -> dict[str, Any]:
    listings = marked_source(whole)
    return {
        "headline": headline(whole),
        "region": region,
        "listings": listings,
        "causes": causes(whole),
    }


def _picture(
    compilation: Compilation, classes: Classes, key: str, step: str | None = None
) -> Markup:
    pen = Pen(LIGHT, classes.of_box, classes.of_refusals)
    return _inline(partial(draw_with, pen, compilation, step, changes=step is not None), key)


def _times(compilation: Compilation, profile: Profile, classes: Classes) -> dict[str, Any]:
    pen, heat_of = Pen(LIGHT, classes.of_box, classes.of_refusals), heats(profile)
    rows = [
        (classes.of_node(cost.node, cost.kernel), heat_of[name_of(cost)], time_row(profile, cost))
        for cost in slowest_first(profile)
    ]
    return {
        "graph": _inline(partial(draw_hot_graph, compilation, profile, pen), "time"),
        "roofline": _inline(partial(draw_roofline, compilation, profile), "roofline"),
        "headings": TIME_HEADINGS,
        "rows": rows,
        "sentence": roofline_sentence(profile),
        "note": TIME_NOTE,
    }


def _inline(draw: Callable[[], Picture], key: str) -> Markup:
    try:
        svg = draw()._repr_svg_()
    except TooLargeToDraw as error:
        return Markup('<p class="note">There is no picture: {}.</p>').format(
            str(error).split(";")[0]
        )
    # Graphviz numbers the ids of each picture from 1, and titles each node with its id.
    svg = re.sub(r"<title>[^<]*</title>", "", svg)
    return Markup(re.sub(r'(<g) id="', rf'\1 id="{key}-', svg))


def _step(
    compilation: Compilation, before: Step | None, step: Step, classes: Classes
) -> dict[str, Any]:
    changes = changes_between(before.graph, step.graph) if before else Changes()
    is_idle = before is not None and not changes and step is not compilation.steps[-1]
    return {
        "step": step,
        "totals": totals(step),
        "changes": changes,
        "decisions": folded_decisions(
            compilation, (x for x in step.decisions if not is_placement(x))
        ),
        "products": placements(folded_decisions(compilation, step.decisions)),
        "is_idle": is_idle,
        "picture": None if is_idle else _picture(compilation, classes, step.name, step.name),
        "text": format_graph(step.graph, brief=True),
    }


def _excerpt(excerpt: Excerpt, traced: set[Any], classes: Classes) -> dict[str, Any]:
    linked = [
        classes.of(Link(origins=(each,))) if each in traced else "" for each in excerpt.origins
    ]
    lines = _highlighted(excerpt.lines, excerpt.language, excerpt.first_line, linked)
    return {"file": PurePath(excerpt.file).name, "lines": lines}


def _kernel(kernel: Kernel, classes: list[str]) -> dict[str, Any]:
    lines = _highlighted(kernel.source.splitlines(), "c", 1, classes)
    return {"helpers": lines[: kernel.entry_line], "body": lines[kernel.entry_line :]}


def _schedule(kernel: Kernel, checks: Sequence[Check]) -> list[dict[str, Any]]:
    return [
        {"slide": slide, "check": check}
        for slide, check in zip(slides_of(kernel), checks, strict=True)
    ]


def _player(compilation: Compilation, number: int) -> Markup:
    try:
        work = at_work(compilation, number)
        return player_markup(work, work.telling_scenes())
    except MinifuserError as error:  # For example, a user's schedule may refuse a small shape.
        return Markup('<p class="note">It cannot be shown at work: {}.</p>').format(str(error))


def _highlighted(
    lines: Sequence[str], language: str, first: int, classes: Sequence[str]
) -> list[Line]:
    """Pygments escapes the text, and closes its spans at the end of each line."""
    lexer = get_lexer_by_name(language, stripnl=False)
    markup = pygments.highlight("\n".join(lines) + "\n", lexer, HtmlFormatter(nowrap=True))
    rows = enumerate(zip(markup.split("\n"), classes, strict=False), first)
    return [Line(number, Markup(text), linked) for number, (text, linked) in rows]
