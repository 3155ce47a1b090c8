"""The results of versus_peers.py, as a table and a chart."""

from dataclasses import dataclass
from itertools import accumulate
from statistics import geometric_mean

from engines import OURS, RIVALS
from groups import GROUPS


@dataclass(frozen=True)
class Row:
    name: str
    seconds: dict[str, float]  # For each engine that ran it.
    least: tuple[float, str] | None = None  # The roofline's seconds, and what sets them.

    def speed_up(self, engine):
        """Over the fastest rival, or None if either side did not run."""
        rivals = [self.seconds[each] for each in RIVALS if each in self.seconds]
        return min(rivals) / self.seconds[engine] if rivals and engine in self.seconds else None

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
            first = row.least and row.seconds.get(engines[0])
            share = f"{row.least[0] / first:.0%} {row.least[1]}" if first else ""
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

    figure = Figure(figsize=(7.5, 1.2 + 0.22 * len(rows)), layout="constrained")
    axes = figure.add_subplot()
    for engine, marker, colour in zip(OURS, "oD", ("#0072b2", "#e69f00"), strict=True):
        if rows[0].speed_up(engine):
            ratios = [row.speed_up(engine) for row in rows]
            axes.scatter(ratios, [row.name for row in rows], 28, colour, marker, label=engine)
    axes.axvline(1, color="black", linewidth=1)
    for end in accumulate(map(len, _groups(rows).values())):
        axes.axhline(end - 0.5, color="grey", linewidth=0.7)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel("minifuser's speed, over the fastest of NumPy, JAX and torch.compile")
    axes.set_axisbelow(True)
    axes.grid(color="#e4e4e4")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "minifuser"}):
        figure.savefig(path, metadata={"Date": None})
