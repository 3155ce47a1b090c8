"""Elementwise work on a CPU, in blocks, with full vectors.

A loop this simple waits for memory, so two hints are what is left to give. A prefetch keeps memory
busy while the core computes, and streams.py spares it some reads.
"""

from __future__ import annotations

from minifuser.codegen.schedule import LANES, Scheduled
from minifuser.codegen.tuned.blocks import block_lengths, divide
from minifuser.codegen.tuned.streams import look_for_traps, stores_to_stream, with_streams
from minifuser.codegen.tuned.vectors import FullVectors
from minifuser.ir import Value


def schedule_runs(body: FullVectors) -> Scheduled:
    section, along = body.section, body.along
    body.streamed = stores_to_stream(body)
    blocks = divide(body, block_lengths(body, body.nest.kept))
    known: set[Value] = set()
    hoisted = body.hoist(body.values, known, out_of=[along]) + look_for_traps(body)
    statements = body.define(body.values, known) + body.stores(section.stores)
    statements += body.prefetches([*section.loads, *section.stores])
    outer = [loop for loop in body.nest.kept if loop is not along]
    loops = body.inside(outer, hoisted + body.inside([along], statements))
    summary = f"Each work item takes a block of elements, {LANES} at a time."
    return Scheduled(summary, blocks.lines + with_streams(body, loops), blocks.count)
