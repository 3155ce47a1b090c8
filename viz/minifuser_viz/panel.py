"""Write one scene, or the legend, as a DOT cluster."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from graphviz import Digraph

from minifuser.display.folding import listed, times
from minifuser.display.names import functions_of
from minifuser.display.times import Heat
from minifuser.display.words import counted
from minifuser.ir.symbol import CONSTANT
from minifuser.passes.decisions import Decision, Verdict
from minifuser.passes.steps import Step
from minifuser_viz.scene import Arrow, Box, Scene
from minifuser_viz.style import (
    LOOKS,
    Theme,
    bold,
    escaped,
    font,
    heading,
    label,
    shortened,
    tooltip,
)

MARKS = {"added": "+", "removed": "\N{MINUS SIGN}", "rewritten": "~"}
HEAVY, THIN = "2.6", "0.8"
KEY_WIDTH = 110  # In points. The parts of a key are equally wide, so their left sides line up.
MOST_SENTENCES = 6  # In the tooltip of an edge that stands for many.
BACKWARD = {"peripheries": "2"}  # A double outline, for a node that is part of a gradient.


@dataclass(frozen=True)
class Panel:
    title: str
    scene: Scene
    subtitle: str = ""
    # By a node's name. In a graph that is not fused yet: the kernel that it will end up in.
    destinations: Mapping[str, int] = field(default_factory=dict)
    # By a node's name, or as in "output y": a key of MARKS. The nodes without one then fade.
    marks: Mapping[str, str] | None = None
    step: Step | None = None  # The one whose graph it shows.


@dataclass(frozen=True)
class Pen:
    theme: Theme
    # The CSS classes of a box and of a refused edge, by which the report links its panes.
    classes: Callable[[Box, Panel], str] = lambda box, panel: ""
    refusal_classes: Callable[[Sequence[Decision]], str] = lambda refusals: ""
    alarm: str = ""  # A line under the title, for a result that is not NumPy's.
    wrong_kernel: int | None = None
    heats: Mapping[str, Heat] | None = None  # With these, only time has a colour.
    types: bool = True
    slide: bool = False


def write_panel(dot: Digraph, key: str, panel: Panel, pen: Pen) -> None:
    """Nodes are numbered, so a user's text appears only inside escaped labels."""
    theme, scene = pen.theme, panel.scene
    ids = {box: f"{key}_{number}" for number, box in enumerate(scene.boxes)}
    title = heading(panel.title, 15, panel.subtitle, theme)
    cluster = Digraph(f"cluster_{key}")
    cluster.attr(label=title if panel.title else "", color="transparent", tooltip=" ")

    groups: dict[int, list[Box]] = {}
    for box in scene.boxes:
        if box.kernel is None or box.role == "fusion group":
            cluster.node(ids[box], id=ids[box], **_box_attributes(box, panel, pen))
        else:
            groups.setdefault(box.kernel, []).append(box)
    for number, boxes in groups.items():
        group = Digraph(f"cluster_{key}_kernel_{number}")
        is_wrong = number == pen.wrong_kernel
        colour = theme.alarm if is_wrong else theme.kernel(number)
        group.attr(label="", tooltip=f"Kernel {number}", style="rounded,filled", penwidth="2")
        group.attr(color=colour, fillcolor=theme.tint(colour, 0.08))
        # As a node, and not the cluster's own label, the name has no edges running through it.
        name = f"{key}_kernel_{number}"
        group.node(
            name, _group_label(f"{'✗ ' * is_wrong}Kernel {number}", boxes, colour), shape="plain"
        )
        group.edge(name, ids[boxes[-1]], style="invis", minlen="0")
        for box in boxes:
            group.node(ids[box], id=ids[box], **_box_attributes(box, panel, pen))
        cluster.subgraph(group)

    for number, arrow in enumerate(scene.arrows):
        ends, look = (ids[arrow.source], ids[arrow.target]), _arrow_attributes(arrow, theme)
        if arrow.leads_back:  # Graphviz is given it the other way round, so it goes up.
            ends, look = (ends[1], ends[0]), look | {"dir": "back"}
        if pen.slide and scene.is_overview and arrow.source.node is None:
            look["minlen"] = "0"  # Inputs go beside their kernel, and need no row of their own.
        note = "next repeat" * arrow.leads_back
        _write_edge(cluster, f"{key}_words_{number}", ends, look, arrow.refusals, note, pen)
    for number, (one, other, decision) in enumerate(scene.apart):
        look = {"style": "dotted", "dir": "none", "penwidth": "1.4"}
        _write_edge(
            cluster, f"{key}_apart_{number}", (ids[one], ids[other]), look, [decision], "", pen
        )
    dot.subgraph(cluster)


def _write_edge(
    cluster: Digraph,
    name: str,
    ends: tuple[str, str],
    look: dict[str, str],
    refusals: Sequence[Decision],
    note: str,
    pen: Pen,
) -> None:
    """Graphviz lets edges run through a label, but goes around a node. So the words are a node."""
    if not refusals and not note:
        cluster.edge(*ends, **look)
        return
    theme, shared = pen.theme, {"tooltip": look.get("tooltip", " ")}
    if refusals:
        sentences = " ".join(map(str, refusals[:MOST_SENTENCES]))
        shared = {"color": theme.alarm, "tooltip": tooltip(sentences)}
        if classes := pen.refusal_classes(refusals):
            shared["class"] = classes
    reasons = ": ".join(dict.fromkeys(each.reason for each in refusals))
    words = label(font(bold(note), 10, theme.ink), font(bold(reasons), 10, theme.alarm))
    own = shared | {"class": f"words {shared.get('class', '')}".rstrip()}
    cluster.node(name, words, shape="none", margin="0.02", width="0", height="0", **own)
    cluster.edge(ends[0], name, **look | shared | {"arrowhead": "none"})
    cluster.edge(name, ends[1], **look | shared | {"arrowtail": "none"})


def _group_label(title: str, boxes: list[Box], colour: str) -> str:
    ops = sum(box.node is not None and box.node.kind is not CONSTANT for box in boxes)
    functions = textwrap.wrap(functions_of(box.node for box in boxes if box.node), 20, max_lines=3)
    lines = (font(escaped(line), 10, colour) for line in [*functions, counted(ops, "op")])
    return label(font(bold(title), 12, colour), *lines)


def _box_attributes(box: Box, panel: Panel, pen: Pen) -> dict[str, str]:
    theme = pen.theme
    mark = (panel.marks or {}).get(box.name if box.node else f"{box.role} {box.name}")
    is_kernel = box.role == "fusion group"
    heat = (pen.heats or {}).get(f"Kernel {box.kernel}" if is_kernel else f"%{box.name}")
    # An output's box shares its name with the call that makes it, but takes no time itself.
    heat = heat if box.node else None
    is_faded = (panel.marks is not None and mark is None) or (pen.heats is not None and not heat)
    ink = theme.faint if is_faded else theme.ink
    kernel = panel.destinations.get(box.name) if box.kernel is None and box.node else box.kernel
    attributes = _look(box.role, theme, is_faded) | {
        "label": label(
            *_box_lines(box, mark, ink, pen), font(bold(heat.text if heat else ""), 12, ink)
        ),
        "tooltip": tooltip(_described(box)),
    }
    if box.node and box.node.is_backward and box.role != "constant":
        attributes |= BACKWARD
    if mark:
        attributes |= _mark_attributes(mark, attributes["style"], theme)
    elif heat:
        attributes |= {"fillcolor": theme.heat(heat.strength), "color": theme.ink}
    elif kernel is not None and not is_faded and box.role != "constant":
        attributes |= {"color": theme.kernel(kernel), "penwidth": "1.8"}
    if classes := pen.classes(box, panel):
        attributes["class"] = classes
    return attributes


def _box_lines(box: Box, mark: str | None, ink: str, pen: Pen) -> Iterator[str]:
    """The user's own name for it comes first, if there is one."""
    title = f"{MARKS[mark]} {box.title}" if mark else shortened(box.title)
    count = times(1 + len(box.repeats))
    if box.functions:
        yield font(bold(shortened(box.functions, 60) + count), 13, ink)
        kinds = textwrap.shorten(box.detail, 24, placeholder=" …")
        yield font(escaped(f"{title}  ({kinds})"), 10, ink)
    else:
        yield font(bold(title + count), 11, ink)
        is_wide = pen.slide and box.role == "inputs"  # A slide has more room across than down.
        width, most = (40, 2) if is_wide else (32, 3)
        details = textwrap.wrap(box.detail, width, max_lines=most, placeholder=" …")
        yield from (font(escaped(line), 9, ink) for line in details)
    if pen.types:
        yield font(escaped(shortened(box.type, 48)), 8, ink)


def _look(role: str, theme: Theme, is_faded: bool = False) -> dict[str, str]:
    look = LOOKS[role]
    return {
        "shape": look.shape,
        "style": look.style,
        "fillcolor": theme.tint(look.hue, 0.1) if is_faded else theme.tint(look.hue),
        "color": theme.tint(theme.faint, 0.5) if is_faded else theme.faint,
        "margin": look.margin,
    }


def _mark_attributes(mark: str, style: str, theme: Theme) -> dict[str, str]:
    if mark == "removed":
        return {"color": theme.alarm, "penwidth": "2.4", "style": f"{style},dashed"}
    return {"color": theme.ink, "penwidth": "3" if mark == "added" else "1.4"}


def _described(box: Box) -> str:
    if box.role == "fusion group":
        again = listed([each.kernel or 0 for each in box.repeats])
        return f"{box.title}: {box.detail}" + f". Again as kernel {again}" * bool(again)
    if box.node is None:
        return box.note or f"%{box.name}"
    origin = box.node.origin
    place = f"    {origin}: {origin.text}".rstrip(": ") if origin else ""
    return shortened(repr(box.node), 200) + shortened(place, 200) + f"    {box.note}".rstrip()


def _arrow_attributes(arrow: Arrow, theme: Theme) -> dict[str, str]:
    return {
        "color": theme.ink if arrow.through_memory else theme.faint,
        "penwidth": HEAVY if arrow.through_memory else THIN,
        "tooltip": tooltip(f"{arrow.value} : {arrow.value.known_type or 'Tensor'}"),
    }


def write_legend(dot: Digraph, panels: Sequence[Panel], pen: Pen) -> None:
    """A column with one sample of each thing that the panels show."""
    theme, is_timed = pen.theme, pen.heats is not None
    roles = {box.role for panel in panels for box in panel.scene.boxes}
    marks = {mark for panel in panels for mark in (panel.marks or {}).values()}
    # On a slide there is room only for what the boxes do not say themselves.
    samples = [(x, _look(x, theme, is_timed)) for x in LOOKS if x in roles and not pen.slide]
    plain = _look("elementwise", theme)
    for text, strength in (("quickest", 0), ("slowest", 1)) * is_timed:
        samples.append((text, plain | {"fillcolor": theme.heat(strength)}))
    if any(box.node and box.node.is_backward for panel in panels for box in panel.scene.boxes):
        samples.append(("backward", plain | BACKWARD))
    samples += [
        (f"{sign} {mark}", plain | _mark_attributes(mark, plain["style"], theme))
        for mark, sign in MARKS.items()
        if mark in marks
    ]
    arrows = [arrow for panel in panels for arrow in panel.scene.arrows]
    lines = {
        "━━ through memory": any(arrow.through_memory for arrow in arrows),
        "── in a register": any(not arrow.through_memory for arrow in arrows),
        "━━ not fused, and why": any(arrow.refusals for arrow in arrows),
        "┈┈ not fused horizontally": any(panel.scene.apart for panel in panels),
    }
    key = [
        font(text, 9, theme.alarm if "fused" in text else theme.ink)
        for text, is_shown in lines.items()
        if is_shown
    ]

    legend = Digraph("cluster_legend")
    legend.attr(label="", color=theme.tint(theme.faint, 0.4), style="rounded", tooltip="Legend")
    for number, (text, attributes) in enumerate(samples):
        legend.node(f"legend_{number}", label(font(text, 9, theme.ink)), height="0.2", **attributes)
    # One tall node would make a whole row of the picture tall, which a slide has no room for.
    parts = [key, *_verdict_lines(panels, theme)]
    parts = parts if pen.slide else [[line for part in parts for line in part]]
    for number, part in enumerate(parts, len(samples)):
        text = label("".join(f'{x}<br align="left"/>' for x in part), least_width=KEY_WIDTH)
        legend.node(f"legend_{number}", text, shape="plain")
    for number in range(len(samples) + len(parts) - 1):
        legend.edge(f"legend_{number}", f"legend_{number + 1}", style="invis")
    dot.subgraph(legend)


def _verdict_lines(panels: Sequence[Panel], theme: Theme) -> Iterator[list[str]]:
    """Under each verdict, those of its reasons that are on an edge."""
    refusals = [each for p in panels for arrow in p.scene.arrows for each in arrow.refusals]
    refusals += [decision for panel in panels for *_, decision in panel.scene.apart]
    for verdict in Verdict:
        if reasons := sorted({each.reason for each in refusals if each.verdict is verdict}):
            lines = (font(f"    {reason}", 9, theme.alarm) for reason in reasons)
            yield [font(f"{verdict}:", 9, theme.ink), *lines]
