"""Remember what a function compiled to, for each kind of call."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from minifuser.compile import Compilation
from minifuser.frontend.program import Program
from minifuser.frontend.python.shortcut import Shortcut, write_shortcut
from minifuser.frontend.python.snapshot import Guards, Snapshot, Structure
from minifuser.runtime.plan import Plan

# A plan is small and takes milliseconds to make again. Its kernels have a cache of their own.
MAX_KEYS = 256
# Entries under one key differ in their guards, and are tried one by one.
MAX_ENTRIES_PER_KEY = 16
# The entries that were found last have their shortcuts tried first. Each miss takes under 1 us.
MAX_RECENT = 8


@dataclass(frozen=True, eq=False)
class Entry:
    """A call that falls back is remembered too, with no program."""

    guards: Guards
    compilation: Compilation
    program: Program | None = None
    plan: Plan | None = None
    has_unaligned_inputs: bool = False


Found = tuple[Entry, list[Any]]  # With the objects of the call's snapshot.


class Key(NamedTuple):
    structure: Structure
    keywords: tuple[str, ...]
    spec: Hashable


class PlanCache:
    """It has no lock: if threads race to fill it, that costs a second trace and nothing worse."""

    def __init__(self) -> None:
        self._entries: dict[Key, tuple[Entry, ...]] = {}
        self._shortcuts: WeakKeyDictionary[Entry, Shortcut] = WeakKeyDictionary()
        self._recent: tuple[tuple[tuple[str, ...], Shortcut, Entry], ...] = ()

    def find_recent(self, call: tuple[Any, ...], keywords: tuple[str, ...]) -> Found | None:
        for names, shortcut, entry in self._recent:
            if names == keywords and (objects := shortcut(call)):
                return entry, objects
        return None

    def find(self, key: Key, arguments: Snapshot) -> Found | None:
        for entry in self._entries.get(key, ()):
            if snapshot := entry.guards.check(arguments):
                self._make_recent(key, entry, snapshot)  # It came twice, so it may come again.
                return entry, snapshot.objects
        return None

    def changed_numbers(self, key: Key, arguments: Snapshot) -> list[str]:
        """Those that keep the newest plan for this key from fitting."""
        newest = self._entries.get(key, ())[:1]
        return [name for entry in newest for name in entry.guards.changed_numbers(arguments)]

    def _make_recent(self, key: Key, entry: Entry, snapshot: Snapshot) -> None:
        if entry not in self._shortcuts:
            self._shortcuts[entry] = write_shortcut(key.structure, entry.guards, snapshot)
        others = (each for each in self._recent if each[2] is not entry)
        self._recent = ((key.keywords, self._shortcuts[entry], entry), *others)[:MAX_RECENT]

    def add(self, key: Key, entry: Entry) -> None:
        # A log that grows fails its guard on every call. Its stale entries need not pile up.
        fallback, older = entry.compilation.fallback, self._entries.get(key, ())
        is_stale = fallback and not fallback._is_choice
        kept = (each for each in older if not is_stale or each.compilation.fallback != fallback)
        self._entries[key] = (entry, *kept)[:MAX_ENTRIES_PER_KEY]
        for oldest in list(self._entries)[:-MAX_KEYS]:
            self._entries.pop(oldest, None)

    def discard(self, entry: Entry) -> None:
        self._recent = ()
        for key, entries in list(self._entries.items()):
            if entry in entries:
                self._entries[key] = tuple(each for each in entries if each is not entry)
