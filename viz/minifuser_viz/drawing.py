"""Choose the panels of a picture, and put them together with a caption and a legend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from graphviz import Digraph

from minifuser import Compilation, Graph, MinifuserError
from minifuser.checks.profile import Profile
from minifuser.checks.verification import Verification
from minifuser.display.accesses import at_work
from minifuser.display.changes import changes_between
from minifuser.display.checks import verdict
from minifuser.display.names import result_labels
from minifuser.display.products import is_placement
from minifuser.display.text import step_named, totals
from minifuser.display.times import folded_heats
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.passes.decisions import Decision
from minifuser.passes.steps import Step
from minifuser_viz.grids import draw_grids
from minifuser_viz.lifetimes import draw_lifetimes
from minifuser_viz.overview import overview_of
from minifuser_viz.panel import Panel, Pen, write_legend, write_panel
from minifuser_viz.picture import Picture, Slide, on_slide
from minifuser_viz.plumbing import plumbing
from minifuser_viz.scene import Scene, scene_of
from minifuser_viz.style import DARK, FONT, LIGHT, heading

# With more nodes than this, the text of a picture that fits a screen is too small to read.
COLLAPSE_ABOVE = 45
LEAST_ZOOM = 0.7  # On a slide, an op's name is then 15 pixels high.
LEAST_GAIN = 1.1  # Text that is hardly larger is not worth the loss of the unfused graph.
# In `Scene.layout_effort`. Near this, Graphviz takes a few seconds, and past it, minutes.
MOST_EFFORT = 2500


class TooLargeToDraw(MinifuserError):
    """Graphviz would take too long, and nobody could read the result."""


def draw(
    subject: Graph | Compilation,
    *,
    step: str | None = None,
    changes: bool = False,
    collapse: bool | None = None,
    dark: bool = False,
    memory: bool = False,
    kernel: int | None = None,
    slide: bool = False,
    types: bool = True,
) -> Picture:
    """A picture of a graph, or of a compilation: by default, before and after fusion.

    step:     the name of one step, to draw its graph alone.
    changes:  with `step`, draw what that pass added, removed and rewrote.
    collapse: show each kernel as one box, and only the fused graph. The default is to do so
              for a large program.
    memory:   draw the lifetimes of its working buffers instead, as a static runtime plans them.
    kernel:   draw the schedule of the kernel with this number at work instead: who touches which
              element at each step, or at `step` alone. In a notebook it plays.
    slide:    lay it out to fill a slide, whose PNG is 1920 by 1080.
    types:    whether each box gives the type of its result.
    """
    pen = Pen(DARK if dark else LIGHT, types=types, slide=slide)
    if kernel is not None:
        if not isinstance(subject, Compilation) or memory or changes or collapse is not None:
            raise MinifuserError(
                "a kernel is drawn from the result of `explain`, and goes only with step and dark"
            )
        return draw_grids(at_work(_with_graph(subject), kernel), step, pen.theme)
    if memory:
        if not isinstance(subject, Compilation) or not subject.steps or step:
            raise MinifuserError(
                "working memory is drawn for a whole program that `explain` has compiled"
            )
        picture = draw_lifetimes(subject, pen.theme)
        return on_slide(picture) if slide else picture
    return draw_with(pen, subject, step, changes, collapse)


def draw_divergence(
    verification: Verification, step: str | None, dark: bool, slide: bool, types: bool
) -> Picture:
    """The pass or the kernel that first differs from NumPy, unless another step is asked for."""
    found, kernels = verification.first_divergence, verification.kernels
    assert found is not None
    kernel = kernels.index(found) if found in kernels else None
    pen = Pen(DARK if dark else LIGHT, alarm=f"✗ {verdict(verification)}", wrong_kernel=kernel)
    pen = replace(pen, types=types, slide=slide)
    step = step or (found.subject if found in verification.steps else None)
    return draw_with(pen, verification.compilation, step, changes=step is not None)


def draw_hot_graph(compilation: Compilation, profile: Profile, pen: Pen | None = None) -> Picture:
    """Each kernel as one box, coloured by its time. Refusals are left out: they are red too."""
    last, pen = compilation.steps[-1], replace(pen or Pen(LIGHT), heats=folded_heats(profile))
    placements = [*filter(is_placement, last.decisions)]
    scene = _scene(last.graph, placements, True, pen, result_labels(compilation))
    panel = Panel("", scene, step=last)
    return _compose([panel], f"{compilation.name}: where the time goes", totals(last), pen)


def draw_with(
    pen: Pen,
    subject: Graph | Compilation,
    step: str | None = None,
    changes: bool = False,
    collapse: bool | None = None,
) -> Picture:
    try:
        return _picture(pen, subject, step, changes, collapse)
    except TooLargeToDraw:
        if collapse is not None:
            raise
    # A graph with too few nodes to be collapsed by default can still have too many long edges.
    return _picture(pen, subject, step, changes, collapse=True)


def _picture(
    pen: Pen, subject: Graph | Compilation, step: str | None, changes: bool, collapse: bool | None
) -> Picture:
    if changes and step is None:
        raise MinifuserError("to draw what a pass changed, name it as the step")
    if isinstance(subject, Graph):
        if step is not None:
            raise MinifuserError("a graph has no steps; draw the result of `explain` instead")
        scene = _scene(subject, (), collapse, pen)
        return _compose([Panel("", scene)], "", "", pen)
    if not isinstance(subject, Compilation):
        found = type(subject).__name__
        raise MinifuserError(f"draw takes a Graph or the result of `explain`, not {found}")
    subject = _with_graph(subject)
    if step is None:
        return _fusion(subject, collapse, pen)

    chosen = step_named(subject, step)
    title = f"{subject.name}: {chosen.name}"
    if changes and chosen is not subject.steps[0]:
        before = subject.steps[subject.steps.index(chosen) - 1]
        return _compose(
            _changed(subject, before, chosen, collapse, pen), title, chosen.purpose, pen
        )
    return _compose([_panel("", subject, chosen, collapse, pen)], title, totals(chosen), pen)


def _with_graph(subject: Compilation) -> Compilation:
    if subject._unsplit:
        subject = subject._unsplit()
    if subject.regions:
        raise MinifuserError(
            f"{subject.name} is split, so draw one of its .regions: {subject.fallback}"
        )
    if not subject.steps:
        raise MinifuserError(f"{subject.name} is not compiled, so has no graph: {subject.fallback}")
    return subject


def _fusion(compilation: Compilation, collapse: bool | None, pen: Pen) -> Picture:
    """Where a slide's text would be too small, the unfused graph goes first, and then the ops."""
    first, last = compilation._unfused, compilation.steps[-1]
    name, caption = (
        compilation.name,
        f"Before fusion: {totals(first)}\nAfter fusion: {totals(last)}",
    )
    if not _should_collapse(last.graph, collapse):
        before = _panel("Before fusion", compilation, first, False, pen)
        after = _panel("After fusion", compilation, last, False, pen)
        too_small = []
        for panels, text in ([before, after], ""), ([replace(after, title="")], caption):
            picture = _compose(panels, name, text, pen)
            if collapse is False or not isinstance(picture, Slide) or picture.zoom >= LEAST_ZOOM:
                return picture
            too_small.append(picture)
        if len(compilation.kernels) == 1:  # One box would show nothing.
            both, alone = too_small
            return alone if alone.zoom > LEAST_GAIN * both.zoom else both
    return _compose([_panel("", compilation, last, True, pen)], name, caption, pen)


def _changed(
    compilation: Compilation, before: Step, after: Step, collapse: bool | None, pen: Pen
) -> list[Panel]:
    if any(node.kind is FUSION_GROUP for node in after.graph.nodes):  # The groups are the change.
        return [
            _panel("Before", compilation, before, False, pen),
            _panel("After", compilation, after, collapse, pen),
        ]
    changes = changes_between(before.graph, after.graph)
    rewritten = {node.name: "rewritten" for node, _ in changes.rewritten}
    removed = {node.name: "removed" for node in changes.removed}
    added = {node.name: "added" for node in changes.added}
    rewritten |= {f"output {v.name}": "rewritten" for _, *both in changes.results for v in both}
    sides = ("Before", before, removed), (f"After: {changes}", after, added)
    return [  # The change may be to the scalar plumbing, so here none of it is hidden.
        Panel(
            title, scene_of(step.graph, inline={}), totals(step), marks=rewritten | marks, step=step
        )
        for title, step, marks in sides
    ]


def _panel(
    title: str, compilation: Compilation, step: Step, collapse: bool | None, pen: Pen
) -> Panel:
    decisions = compilation.decisions if step is compilation.steps[-1] else ()
    scene = _scene(step.graph, decisions, collapse, pen, result_labels(compilation))
    destinations = {
        name: number
        for number, kernel in reversed(list(enumerate(compilation.kernels)))
        for node in kernel.group.subgraph.nodes
        for name in (node.name, node.ancestor or node.name)
    }
    return Panel(title, scene, totals(step), destinations, step=step)


def _scene(
    graph: Graph,
    decisions: Sequence[Decision],
    collapse: bool | None,
    pen: Pen,
    results: Sequence[str] = (),
) -> Scene:
    collapse = _should_collapse(graph, collapse)
    inline = plumbing(graph, with_literals=pen.slide)
    scene = scene_of(graph, decisions, collapse=collapse, results=results, inline=inline)
    return overview_of(scene) if collapse else scene


def _should_collapse(graph: Graph, collapse: bool | None) -> bool:
    if collapse is not None:
        return collapse
    has_groups = any(node.kind is FUSION_GROUP for node in graph.nodes)
    return has_groups and sum(1 for _ in graph.flat_nodes()) > COLLAPSE_ABOVE


def _compose(panels: Sequence[Panel], title: str, caption: str, pen: Pen) -> Picture:
    if sum(panel.scene.layout_effort for panel in panels) > MOST_EFFORT:
        nodes = sum(len(panel.scene.boxes) for panel in panels)
        edges = sum(len(panel.scene.arrows) for panel in panels)
        raise TooLargeToDraw(
            f"a picture of {nodes:,} nodes and {edges:,} edges is too large to lay out; "
            "draw a smaller part of the program, or its fused graph collapsed if this was not"
        )
    if not pen.slide:
        return _laid_out(panels, title, caption, pen, is_sideways=False)
    caption = caption.replace("\n", ".   ")
    return on_slide(*(_laid_out(panels, title, caption, pen, each) for each in (False, True)))


def _laid_out(
    panels: Sequence[Panel], title: str, caption: str, pen: Pen, is_sideways: bool
) -> Picture:
    theme = pen.theme
    dot = Digraph("minifuser")
    dot.attr(
        label=heading(title, 18, caption, theme, pen.alarm) if title else "",
        labelloc="t",
        tooltip=" ",
        fontname=FONT,
    )
    # Where edges have words in the middle, those hold the rows apart already.
    gap = "0.16" if all(panel.scene.is_overview for panel in panels) else "0.28"
    dot.attr(bgcolor=theme.paper, pad="0.15", nodesep="0.22", ranksep=gap, newrank="true")
    dot.attr(rankdir="LR" if is_sideways else "TB")
    dot.attr(mclimit="4")  # Try harder than usual to untangle the edges.
    dot.attr("node", fontname=FONT, width="0.5", height="0.3")
    dot.attr("edge", fontname=FONT, arrowsize="0.5")
    writers = [partial(write_panel, dot, f"panel{at}", x, pen) for at, x in enumerate(panels)]
    writers.append(partial(write_legend, dot, panels, pen))
    for write in reversed(writers) if is_sideways else writers:  # Sideways, the first goes lowest.
        write()
    return Picture(dot.source)
