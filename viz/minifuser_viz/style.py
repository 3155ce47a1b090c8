"""Shapes and colours. Nothing is told by colour alone, so a picture survives grey print.

The hues are those of Okabe and Ito's palette, which stay apart under the common kinds of colour
blindness.
"""

from __future__ import annotations

import html
from dataclasses import dataclass

from minifuser.ir.origin import is_printable

# Verdana has DejaVu's widths, so text still fits its node where DejaVu is missing.
FONT = "DejaVu Sans,Verdana,sans-serif"

ORANGE, SKY, GREEN, YELLOW = "#e69f00", "#56b4e9", "#009e73", "#f0e442"
BLUE, VERMILION, PURPLE, GREY = "#0072b2", "#d55e00", "#cc79a7", "#8a8a8a"


@dataclass(frozen=True)
class Look:
    shape: str
    hue: str
    style: str = "filled"
    margin: str = "0.1,0.05"  # In inches. Slanted sides leave room enough without.


# By a node's role, in the order of the legend.
LOOKS = {
    "input": Look("invhouse", GREY, margin="0.01"),
    "inputs": Look("folder", GREY, margin="0.06,0.03"),
    "constant": Look("note", "#d0d0d0"),
    "host scalar": Look("box", "#d0d0d0", "filled,diagonals"),
    "view": Look("cds", YELLOW, margin="0.16,0.14"),
    "elementwise": Look("box", SKY, "filled,rounded"),
    "reduction": Look("invtrapezium", GREEN, margin="0.01"),
    "scan": Look("parallelogram", GREEN, margin="0.01"),
    "gather": Look("octagon", YELLOW, margin="0.04"),
    "product": Look("hexagon", BLUE, margin="0.02"),
    "concatenation": Look("tab", PURPLE),
    "library call": Look("box3d", ORANGE),
    "fusion group": Look("component", BLUE, margin="0.16,0.05"),
    "output": Look("cylinder", VERMILION),
}


@dataclass(frozen=True)
class Theme:
    paper: str
    ink: str
    faint: str
    alarm: str  # For what was not fused.
    kernels: tuple[str, ...]  # They repeat, so a kernel always has its number too.

    def tint(self, colour: str, strength: float = 0.42) -> str:
        """The colour mixed into the paper, so that ink on it stays legible."""
        pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(self.paper[1:]), strict=True)
        return "#" + bytes(round(a * strength + b * (1 - strength)) for a, b in pairs).hex()

    def heat(self, strength: float) -> str:
        """For a share of the time, from 0 to 1."""
        return self.tint(VERMILION, 0.06 + 0.74 * strength)

    def kernel(self, number: int) -> str:
        return self.kernels[number % len(self.kernels)]


LIGHT = Theme("#ffffff", "#1a1a1a", "#666666", "#b84a00", (BLUE, "#a8487f", "#007a59", "#946600"))
DARK = Theme("#16181d", "#f0f0f0", "#aab0ba", "#ff9a52", (SKY, "#e9a0c8", "#3fd0a5", YELLOW))


def escaped(text: str) -> str:
    """Text for a label. Graphviz reads entities in it, and escapes such as \\N."""
    printable = "".join(each if is_printable(each) else " " for each in text)
    return html.escape(printable).replace("\\", "\\\\")


def tooltip(text: str) -> str:
    """Graphviz takes the backslashes out of a tooltip twice."""
    return escaped(text.replace("\\", "\\\\"))


def shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def label(*lines: str, least_width: int = 0) -> str:
    """An HTML-like label from lines of markup. Empty ones are dropped."""
    # With `<br/>`, Graphviz sets the lines so close that an underscore touches the next one.
    cell = f'<td width="{least_width}" align="text">' if least_width else "<td>"
    rows = "".join(f"<tr>{cell}{line}</td></tr>" for line in [*filter(None, lines)] or [" "])
    return f'<<table border="0" cellspacing="0" cellpadding="0">{rows}</table>>'


def heading(title: str, size: int, caption: str, theme: Theme, alarm: str = "") -> str:
    gap = font(" ", 4, theme.ink) if caption else ""
    lines = (font(escaped(line), 12, theme.ink) for line in caption.splitlines())
    warning = font(bold(shortened(alarm, 160)), 14, theme.alarm)
    return label(font(bold(shortened(title, 80)), size, theme.ink), gap, *lines, warning)


def bold(text: str) -> str:
    return f"<b>{escaped(text)}</b>" if text else ""


def font(markup: str, size: int, colour: str) -> str:
    return f'<font point-size="{size}" color="{colour}">{markup}</font>' if markup else ""
