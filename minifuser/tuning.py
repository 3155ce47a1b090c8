"""The constants that the schedules were tuned with. Any values give right answers.

Tests shrink them, so that small arrays reach the edge of every block. benchmarks/tricks.py changes
one at a time, to measure what a trick is worth.
"""

from __future__ import annotations

from dataclasses import dataclass

# OpenCL's widest vector. It is the same on every CPU, so sums come out the same too.
LANES = 16


@dataclass(frozen=True)
class Tuning:
    # Which arrays get a tuned schedule. With fewer elements than this, a kernel takes little longer
    # than its launch, however it is written.
    large_elements: int = 1 << 17
    # Unless they lie in this many rows: the plain schedule takes about 0.1 us to end each row.
    many_rows: int = 2048
    # A region of a split function is usually a loop's body, so tuning repays its build sooner.
    large_region_elements: int = 1 << 12
    # A float sum adds this many terms plainly, as NumPy does at the bottom of its pairwise sum.
    sum_block: int = 16
    # Whether to use the exp, log, tanh, sin and cos of codegen/cl/functions.cl, or the driver's.
    own_functions: bool = True

    # On a CPU. The elements of a plain task: enough to hide the cost of starting it, and few enough
    # to share the work out evenly.
    plain_task_elements: int = 4096
    # The elements of a tuned task, which take some microseconds.
    task_elements: int = 1 << 14
    # Rows are split until there are this many tasks. It does not follow the number of cores, so
    # that a sum comes out the same on every CPU.
    enough_tasks: int = 32
    # The least elements in a part of a split row, beside which the extra launches cost little.
    shortest_part: int = 1 << 14
    # The least rows in a part of a column, since each part must also read the others' results.
    shortest_column_part: int = 256
    # Rows up to this long get one lane each, and their length is written into the source.
    short_row: int = 24
    # Elementwise rows up to this long are flattened. A broadcast operand takes as many vectors.
    longest_flat_row: int = 64
    # A tile has the first of these sides that fits. Memory is fastest in stretches of many lines.
    tile_sides: tuple[int, ...] = (192, 128, 64, 32, 16)
    # For the accumulators of a block of columns: half of a first-level cache.
    column_block_bytes: int = 16 << 10
    # Each row of each array that a loop reads at once is a stream. A core follows about this many.
    memory_streams: int = 4
    # For a row's cached values. More would push the row itself out of the second-level cache.
    cached_bytes: int = 128 << 10
    # A row of this size has left the second-level cache by the time that a second pass wants it.
    online_row_bytes: int = 1 << 20
    # How far ahead to prefetch. A loop's arrays share this, so all fit in the first-level cache.
    prefetch_bytes: int = 8 << 10
    # A row of a few hundred elements takes less time than memory needs, so ask this many ahead.
    prefetch_short_rows: int = 8
    # To copy this many rows of a tile takes about as long as memory needs to answer.
    prefetch_tile_rows: int = 4
    # With less data than this, an output may stay in the cache for whoever reads it next. A device
    # that reports a smaller cache starts at that size. A larger one is shared with other programs.
    stream_from_bytes: int = 24 << 20
    # With more arithmetic than this, streaming only adds work. This is for AVX2's vectors of 32
    # bytes, and those of AVX-512 do twice as much.
    stream_additions_per_byte: float = 1.2
    # A streamed cache line that is only partly filled is slow, and each end of a row may leave one.
    stream_from_row: int = 512

    # Products on a CPU. A panel is half of a small second-level cache, and four lines wide.
    panel_bytes: int = 128 << 10
    panel_row_bytes: int = 256
    # To copy a panel takes as long as to use it for about four rows, so a task wants many more.
    fewest_panel_rows: int = 96
    most_panel_rows: int = 512
    # With this many, a core that is held up now and then delays the others little.
    tasks_per_core: int = 6
    # Each row of a register tile needs a pointer too, and a core has only 16 registers for those.
    most_tile_rows: int = 8
    # Rows that lie a multiple of 4 kB apart share a set of the first-level cache, which holds 8.
    prefetch_panel_rows: int = 8
    # Matrices that take up to this many multiplications get a lane each. That is 5 by 5.
    tiny_product: int = 150
    # Where a product's rows are reduced, rows up to this long get one lane each.
    short_product_row: int = 128
    # The elements of a row that the online form takes at once. It suits the first-level cache.
    online_block: int = 64
    # A matrix times a vector with fewer results than this has too few to share among the cores.
    fewest_vector_results: int = 256
    # How many accumulators the plain schedules give the results of a row.
    plain_results: int = 64

    # On a GPU. Workers run in step in *warps* of this many. With fewer busy, the hardware idles.
    warp: int = 32
    # A few warps: enough to hide the wait for memory, and few enough for any GPU.
    workers: int = 128
    # Several work groups for each of a large GPU's hundred or so compute units.
    enough_groups: int = 1024
    # The least elements for each worker in a part of a split row.
    shortest_worker_part: int = 32
    # A worker computes this many rows and columns of a product.
    worker_tile: int = 4
    # The terms of a product that a work group loads between two barriers.
    shared_depth: int = 16
