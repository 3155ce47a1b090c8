"""Where the time goes: each kernel and product as a point under the device's roofline."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from minifuser import Compilation
from minifuser.checks.profile import Profile
from minifuser.display.times import heats, name_of, slowest_first
from minifuser_viz.chart import Chart
from minifuser_viz.style import LIGHT, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED = 8  # The slowest. More names would lie over one another.
NAME_WIDTH, NAME_HEIGHT = 170, 16  # In points.


def draw_roofline(compilation: Compilation, profile: Profile) -> Chart:
    return Chart("", partial(_paint_roofline, compilation.name, profile))


def _paint_roofline(name: str, profile: Profile, figure: Figure) -> None:
    roofline, ink, faint = profile.roofline, LIGHT.ink, LIGHT.faint
    peak = roofline.operations_per_second / 1e9
    costs = [cost for cost in slowest_first(profile) if cost.least and cost.operations]
    xs = [(cost.operations or 0) / cost.bytes for cost in costs]
    ys = [(cost.operations or 0) / cost.seconds / 1e9 for cost in costs]
    ridge = peak * 1e9 / roofline.memory_rate  # Where the two roofs meet.
    left, right = min([*xs, ridge / 10]) / 3, max([*xs, ridge * 3]) * 6

    axes = figure.add_axes((0.08, 0.12, 0.89, 0.73), xscale="log", yscale="log", xlim=(left, right))
    roofs = [("memory", roofline.memory_rate / 1e9, "-")]
    if roofline.cache_rate > 1.2 * roofline.memory_rate:
        roofs.append(("a cache", roofline.cache_rate / 1e9, "--"))
    for source, rate, style in roofs:
        corners = np.array([left, peak / rate, right])
        label = f"{rate:,.1f} GB/s from {source}"
        axes.plot(corners, np.minimum(corners * rate, peak), style, color=ink, label=label)
    axes.text(right / 1.1, peak * 1.08, f"{peak:,.0f} Gop/s at the peak", ha="right", size=14)
    axes.set_ylim(min([*ys, left * roofs[0][1]]) / 2, max([*ys, peak]) * 2)

    heat_of = heats(profile)
    taken = [_in_points(axes, point) for point in zip(xs, ys, strict=True)]
    for at, (cost, x, y) in enumerate(zip(costs, xs, ys, strict=True)):
        heat, marker = heat_of[name_of(cost)], "s" if cost.kernel is None else "o"
        colour = LIGHT.heat(heat.strength)
        axes.scatter(
            x, y, 40 + 400 * heat.strength, colour, marker=marker, edgecolors=ink, zorder=3
        )
        if at < MOST_NAMED:
            _name_point(axes, f"{shortened(name_of(cost), 20)}: {heat.text}", (x, y), taken)
    axes.set_xlabel("operations for each byte moved", size=14)
    axes.set_ylabel("Gop/s", size=14)
    axes.tick_params(labelsize=12)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=LIGHT.tint(faint, 0.15))
    axes.legend(loc="upper left", frameon=False, fontsize=14)
    figure.text(0.023, 0.94, f"{shortened(name, 60)}: the roofline", size=18, weight="bold")
    note = (
        f"Measured on {profile.device.name}. A larger point takes longer, and a square is in BLAS."
    )
    figure.text(0.023, 0.9, note, size=12, color=faint)


def _in_points(axes: Axes, point: tuple[float, float]) -> tuple[float, float]:
    x, y = axes.transData.transform(point) * 72 / axes.figure.dpi
    return x, y


def _name_point(
    axes: Axes, text: str, point: tuple[float, float], taken: list[tuple[float, float]]
) -> None:
    """The name goes down until it is clear of the points, and of the names before it."""
    leader = {"arrowstyle": "-", "color": LIGHT.faint, "linewidth": 0.6, "relpos": (0, 0.5)}
    x, y = _in_points(axes, point)
    drop = NAME_HEIGHT
    while any(abs(x - a) < NAME_WIDTH and abs(y - drop - b) < NAME_HEIGHT for a, b in taken):
        drop += NAME_HEIGHT // 2
    taken.append((x, y - drop))
    axes.annotate(text, point, (22, -drop), textcoords="offset points", size=12, arrowprops=leader)
