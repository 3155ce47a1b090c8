"""A scrolling list of lines, with a cursor, and with some lines lit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from minifuser.display.links import Link
from minifuser_tui.explorer.listings import Listing


class Pane(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"pane--cursor", "pane--lit"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "page(-1000000)", show=False),
        Binding("end", "page(1000000)", show=False),
        Binding("shift+left", "pan(-8)", show=False),
        Binding("shift+right", "pan(8)", show=False),
        Binding("enter,space", "open", show=False),
    ]

    @dataclass
    class Chosen(Message):
        pane: Pane

    @dataclass
    class Opened(Message):
        """Enter, or a click on the line that was already chosen."""

        pane: Pane

    def __init__(self, title: str, id: str) -> None:
        super().__init__(id=id)
        self.subject = self.border_title = title
        self.listing = Listing()
        self.cursor: int | None = None
        self.lit: set[int] = set()
        self._styles_by_sign: dict[str, Style] = {}

    @property
    def key(self) -> str | None:
        return None if self.cursor is None else self.listing.keys[self.cursor]

    @property
    def link(self) -> Link:
        return Link() if self.cursor is None else self.listing.links[self.cursor]

    def show(self, listing: Listing) -> None:
        """The cursor stays on the same thing, or on what it became, if either is there."""
        key, link = self.key, self.link
        self.listing, self.cursor, self.lit = listing, None, set()
        self.virtual_size = Size(listing.width + 1, len(listing.keys))
        if key and key in listing.keys:
            self.choose(listing.keys.index(key))
        else:
            roots = [each.roots for each in listing.links]
            heirs = [at for at, own in enumerate(roots) if link.roots and link.roots[0] in own]
            # Prefer the line that computes it to its box, or to a kernel's parameter.
            heirs.sort(key=lambda at: (len(roots[at]), " = " not in listing.line(at).plain))
            self.choose(next(iter(heirs), None))

    def choose(self, at: int | None) -> None:
        self.cursor = at
        if at is not None:
            self.reveal(at)
        self.refresh()

    def light(self, link: Link, follow: bool) -> None:
        links = enumerate(self.listing.links if link != Link() else ())
        before = self.lit, self.cursor
        self.lit = {at for at, each in links if link.lights(each)}
        if follow:
            self.cursor = None
            if self.lit:
                self.reveal(self._first_lit())
        if (self.lit, self.cursor) != before:
            self.refresh()
        self._entitle()

    def _entitle(self) -> None:
        """A pane that is folded down to its title shows there the line that is lit."""
        title = Text(self.subject)
        if not self.size.height:
            lit = self.listing.line(self._first_lit()).plain.strip() if self.lit else "Tab opens it"
            title = Text(f"{self.subject.partition(' · ')[0]} · {lit}")
        self.border_title = title

    def _first_lit(self) -> int:
        """A statement says more than a box's title or a kernel's parameter."""
        lit = sorted(self.lit)
        return next((at for at in lit[:40] if " = " in self.listing.line(at).plain), lit[0])

    def reveal(self, at: int) -> None:
        top, height = round(self.scroll_y), self.scrollable_content_region.height
        if not top <= at < top + height:
            is_neighbour = at in (top - 1, top + height)
            y = top + (1 if at > top else -1) if is_neighbour else at - height // 3
            self.scroll_to(y=y, animate=False, immediate=True, force=True)

    def on_resize(self) -> None:
        self._entitle()
        if self.cursor is not None or self.lit:
            self.call_after_refresh(self._reveal_choice)

    def _reveal_choice(self) -> None:
        if self.cursor is not None or self.lit:
            self.reveal(self._first_lit() if self.cursor is None else self.cursor)

    def action_move(self, by: int) -> None:
        if self.listing.keys:
            entry = self._first_lit() if self.lit else round(self.scroll_y)
            at = entry if self.cursor is None else self.cursor + by
            self.choose(min(max(at, 0), len(self.listing.keys) - 1))
            self.post_message(self.Chosen(self))

    def action_page(self, by: int) -> None:
        if self.listing.keys:
            self.cursor = self.cursor or 0
            self.action_move(by * self.scrollable_content_region.height)

    def action_pan(self, by: int) -> None:
        self.scroll_relative(x=by, animate=False)

    def action_open(self) -> None:
        self.post_message(self.Opened(self))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (at := offset.y + round(self.scroll_y)) < len(self.listing.keys):
            message = self.Opened(self) if at == self.cursor else self.Chosen(self)
            self.choose(at)
            self.post_message(message)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Working a style out is slow, so it is done once for all the lines."""
        plain = self.rich_style
        self._styles_by_sign = {" ": plain} | {
            sign: plain + Style(bgcolor=self.get_component_rich_style(name).bgcolor)
            for sign, name in (("▶", "pane--cursor"), ("•", "pane--lit"))
        }
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        at, left, width = y + self.scroll_offset.y, self.scroll_offset.x, self.size.width
        # The margin says in a sign what the background says in a colour.
        sign = "▶" if at == self.cursor else "•" if at in self.lit else " "
        line = self.listing.line(at) if at < len(self.listing.keys) else Text()
        text = Strip(line.render(self.app.console)).crop_extend(left, left + width - 1, None)
        return Strip([Segment(sign), *text], width).apply_style(self._styles_by_sign[sign])
