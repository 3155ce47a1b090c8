"""Cut a scene of kernels down to what a reader of a whole model can take in.

Layers that repeat become one. Each kernel gets one box for all the inputs that it reads, and one
for all its results, so no edge crosses the picture for a weight. Edges side by side become one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from minifuser.display.folding import folded, likeness
from minifuser_viz.scene import Arrow, Box, Scene

MOST_NAMES = 6  # In one box of inputs or of results.


def overview_of(scene: Scene) -> Scene:
    inputs = [x for x in scene.arrows if x.source.role == "input"]
    outputs = [x for x in scene.arrows if x.target.role == "output"]
    # A constant is shown only if it is all that there is to a result.
    needed = {arrow.source for arrow in outputs}
    work = [x for x in scene.boxes if x.node and (x.role != "constant" or x in needed)]
    shown: dict[Box, Box] = {}
    for first, *repeats in folded(work, lambda box: likeness([box.node] if box.node else [])):
        shown |= dict.fromkeys([first, *repeats], replace(first, repeats=(*repeats,)))

    found = Scene([*dict.fromkeys(shown.values())], is_overview=True)
    found.arrows = _between(scene.arrows, shown, found.boxes)
    for arrows in folded(inputs, lambda arrow: shown.get(arrow.target, arrow.source)):
        box = _together([x.source for x in arrows if x.target is arrows[0].target])
        found.boxes.insert(0, box)
        if target := shown.get(arrows[0].target):
            found.arrows.insert(0, replace(arrows[0], source=box, target=target))
        else:  # The input is returned as it is.
            shown[arrows[0].source] = box
    for arrows in folded(outputs, lambda arrow: shown[arrow.source]):
        found.boxes.append(_together([arrow.target for arrow in arrows]))
        found.arrows.append(
            replace(arrows[0], source=shown[arrows[0].source], target=found.boxes[-1])
        )
    _add_apart(scene, shown, found)
    return found


def _between(arrows: Sequence[Arrow], shown: dict[Box, Box], order: list[Box]) -> list[Arrow]:
    """One for each pair of boxes. One that closes a loop is from a layer to the next."""
    moved = [
        replace(arrow, source=shown[arrow.source], target=shown[arrow.target])
        for arrow in arrows
        if arrow.source in shown and arrow.target in shown
    ]
    pairs = folded(moved, lambda arrow: (arrow.source, arrow.target))
    below = {box: {box} for box in order}  # All that each leads to, without going back up.
    place = {box: at for at, box in enumerate(order)}
    for arrow in sorted((first for first, *_ in pairs), key=lambda each: -place[each.source]):
        if place[arrow.target] > place[arrow.source]:
            below[arrow.source] |= below[arrow.target]
    return [
        replace(
            alike[0],
            refusals=tuple(dict.fromkeys(each for arrow in alike for each in arrow.refusals)),
            leads_back=alike[0].source in below[alike[0].target],
        )
        for alike in pairs
    ]


def _add_apart(scene: Scene, shown: dict[Box, Box], found: Scene) -> None:
    """Add the dotted lines of horizontal refusals, but only for a reason that no edge gives."""
    told = {each.reason for arrow in found.arrows for each in arrow.refusals}
    for one, other, decision in scene.apart:
        if decision.reason not in told and one in shown and other in shown:
            found.apart.append((shown[one], shown[other], decision))
            told.add(decision.reason)


def _together(boxes: list[Box]) -> Box:
    """`%p_fc_weight` and `%p_fc_bias` become `%p_fc_…`, over `weight, bias`."""
    first, titles = boxes[0], [*dict.fromkeys(box.title for box in boxes)]
    if len(titles) == 1:
        return replace(first)  # A copy, since another kernel may read it too.
    starts = [titles[0][: at + 1] for at, letter in enumerate(titles[0]) if letter == "_"]
    # The first word alone, such as `%p_`, would be no title.
    prefix = max((x for x in starts[1:] if all(each.startswith(x) for each in titles)), default="")
    names = [title.removeprefix(prefix) for title in titles]
    detail = ", ".join(names[:MOST_NAMES]) + ", …" * (len(names) > MOST_NAMES)
    title = f"{prefix}…" if prefix else f"{len(titles)} {first.role}s"
    role = "inputs" if first.role == "input" else first.role
    return replace(first, role=role, title=title, detail=detail, type="", note=", ".join(titles))
