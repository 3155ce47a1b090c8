"""The results of versus_peers.py, as a table and a chart."""

from dataclasses import dataclass
from statistics import geometric_mean

from engines import OURS, RIVALS
from groups import GROUPS

_HEADING = {"va": "top", "color": "dimgrey", "style": "italic"}


@dataclass(frozen=True)
class Row:
    name: str
    seconds: dict[str, float]  # For each engine that ran it.
    least: tuple[float, str] | None = None  # The roofline's seconds, and what sets them.

    def speed_up(self, engine):
        """Over the fastest rival, or None if either side did not run."""
        rivals = [self.seconds[each] for each in RIVALS if each in self.seconds]
        return min(rivals) / self.seconds[engine] if rivals and engine in self.seconds else None

    @property
    def share(self):
        """Of the roofline, for the first engine."""
        return self.least[0] / next(iter(self.seconds.values()))

    def __str__(self):
        times = (f"{engine} {1000 * seconds:.2f}" for engine, seconds in self.seconds.items())
        return f"{self.name:<24} {', '.join(times)} ms"


def table(rows):
    """Each workload's times in ms, its ratios, and the roofline's time over the first engine's."""
    engines = list(dict.fromkeys(engine for row in rows for engine in row.seconds))
    ours = [engine for engine in OURS if rows[0].speed_up(engine)]
    headings = ["workload", *engines, *(f"{engine}, x" for engine in ours), "of the roofline"]
    lines = [headings, ["---", *["--:"] * (len(headings) - 1)]]
    for name, group in _groups(rows).items():
        for row in group:
            times = [f"{1000 * row.seconds[e]:.2f}" if e in row.seconds else "" for e in engines]
            ratios = [f"{row.speed_up(engine):.2f}" for engine in ours]
            share = f"{row.share:.0%} {row.least[1]}" if row.least else ""
            lines.append([f"`{row.name}`", *times, *ratios, share])
        means = [geometric_mean(row.speed_up(engine) for row in group) for engine in ours]
        cells = [*[""] * len(engines), *map("**{:.2f}**".format, means), ""]
        lines.append([f"**geometric mean, {name}**", *cells])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _groups(rows):
    groups = {name: [row for row in rows if row.name in group] for name, group in GROUPS.items()}
    return {name: group for name, group in groups.items() if group}


def chart(rows, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.2 + 0.19 * len(rows)), layout="constrained")
    ratios, shares = figure.subplots(ncols=2, sharey=True, width_ratios=(3, 2))
    _draw_ratios(ratios, rows)
    _draw_shares(shares, [row for row in rows if row.least])
    start = -0.5
    for name, group in _groups(rows).items():
        ratios.text(0.01, start + 0.3, name, transform=ratios.get_yaxis_transform(), **_HEADING)
        start += len(group)
        for axes in (ratios, shares):
            axes.axhline(start, color="grey", linewidth=0.7)
    ratios.set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "minifuser"}):
        figure.savefig(path, metadata={"Date": None})


def _draw_ratios(axes, rows):
    for engine, marker, colour in zip(OURS, "oD", ("#0072b2", "#e69f00"), strict=True):
        if rows[0].speed_up(engine):
            ratios = [row.speed_up(engine) for row in rows]
            axes.scatter(ratios, [row.name for row in rows], 24, colour, marker, label=engine)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("speed, over the fastest of NumPy, JAX and torch.compile")
    axes.set_axisbelow(True)
    axes.grid(color="#e4e4e4")


def _draw_shares(axes, rows):
    for limit, colour in ("memory", "#9aa7b1"), ("arithmetic", "#009e73"), ("launch", "#cc79a7"):
        if bound := [row for row in rows if row.least[1] == limit]:
            names, shares = [row.name for row in bound], [row.share for row in bound]
            bars = axes.barh(names, shares, 0.7, color=colour, label=f"held by {limit}")
            axes.bar_label(bars, fmt="{:.0%}", padding=2, fontsize=8)
    axes.set_xlim(0, 1.3)
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.set_xlabel("share of the roofline")
