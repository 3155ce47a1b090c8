"""Drive the explorer by keys and clicks, and read the text on its screen."""

import asyncio
import io
import os
import re
from pathlib import Path

from rich.console import Console

from minifuser_tui.explorer.app import Explorer

SMALL, LARGE = (80, 24), (160, 48)


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def wait(self):
        await self.pilot.pause()
        while any(not worker.is_finished for worker in self.app.workers):
            await self.pilot.pause(0.02)
        await self.pilot.pause()

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.wait()
        return self.screen

    async def retype(self, text):
        return await self.press("end", "ctrl+u", *text, "enter")

    async def click(self, text):
        y, line = next(pair for pair in enumerate(self.screen.splitlines()) if text in pair[1])
        await self.pilot.click(offset=(line.index(text), y))
        await self.wait()

    async def save(self, file, text):
        Path(file).write_text(text, encoding="utf-8")
        await self.pilot.pause(0.7)
        await self.wait()
        return self.screen

    @property
    def screen(self):
        console = Console(
            width=self.app.size.width, height=self.app.size.height, file=io.StringIO()
        )
        console.print(self.app.screen._compositor.render_update(full=True, simplify=True))
        return "\n".join(line.rstrip() for line in console.file.getvalue().splitlines()) + "\n"

    def marked(self, pane):
        """The lines of a pane that show the cursor or are lit."""
        region = self.app.screen.query_one(f"#{pane}").content_region
        lines = self.screen.splitlines()[region.y : region.bottom]
        lines = (line[region.x : region.right] for line in lines)
        return "\n".join(line for line in lines if line.startswith(("▶", "•")))


def exploring(request, size=LARGE, step="trace", files=()):
    """Turns an async function of a `User` into a test."""

    def decorate(scenario):
        async def run():
            async with Explorer(request, step).run_test(size=size, notifications=True) as pilot:
                await User(pilot).wait()
                await scenario(User(pilot))

        def test(folder):
            for name, text in dict(files).items():
                (folder / name).write_text(text, encoding="utf-8")
            asyncio.run(run())

        return test

    return decorate


def assert_matches_snapshot(name, screen):
    file = Path(__file__).parent / "tui" / "snapshots" / f"{name}.txt"
    screen = re.sub(r" *[▁▂▃▄▅▆▇█]+$", "", screen, flags=re.MULTILINE)  # Scroll bars.
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(screen, encoding="utf-8")
    assert screen == file.read_text(encoding="utf-8")
