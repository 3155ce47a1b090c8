"""Remember what a function compiled to, for each kind of call."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from minifuser.compilation import Compilation
from minifuser.frontend.program import Program
from minifuser.frontend.python.snapshot import Guards, Snapshot
from minifuser.runtime.plan import Plan

# A plan is small and takes milliseconds to make again. Its kernels have a cache of their own.
MAX_KEYS = 256
# Entries under one key differ in their guards, and are tried one by one.
MAX_ENTRIES_PER_KEY = 16


@dataclass(frozen=True, eq=False)
class Entry:
    """A call that falls back is remembered too, with no program."""

    guards: Guards
    compilation: Compilation
    program: Program | None = None
    plan: Plan | None = None


class PlanCache:
    """It has no lock: if threads race to fill it, that costs a second trace and nothing worse."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Entry, ...]] = {}

    def find(self, key: Hashable, arguments: Snapshot) -> tuple[Entry, Snapshot] | None:
        for entry in self._entries.get(key, ()):
            if snapshot := entry.guards.check(arguments):
                return entry, snapshot
        return None

    def add(self, key: Hashable, entry: Entry) -> None:
        # A log that grows fails its guard on every call. Its stale entries need not pile up.
        fallback, older = entry.compilation.fallback, self._entries.get(key, ())
        kept = (each for each in older if not fallback or each.compilation.fallback != fallback)
        self._entries[key] = (entry, *kept)[:MAX_ENTRIES_PER_KEY]
        for oldest in list(self._entries)[:-MAX_KEYS]:
            self._entries.pop(oldest, None)

    def discard(self, entry: Entry) -> None:
        for key, entries in list(self._entries.items()):
            if entry in entries:
                self._entries[key] = tuple(each for each in entries if each is not entry)
