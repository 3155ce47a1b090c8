// Hints to a CPU's cache, for compilers that are built on Clang. helpers.py explains the holes.

//: prefetch
// Start fetching the vector that lies `ahead` elements on. A prefetch never faults.
void prefetch_$T(__global const $E *at, long ahead) {
    const size_t address = (size_t)at + ahead * sizeof($E);
    for (int line = 0; line < sizeof($T); line += 64) {
        __builtin_prefetch((__global const char *)(address + line));
    }
}

//: prefetch_to_level_2
void prefetch_to_level_2_$T(__global const $E *at, long ahead) {
    const size_t address = (size_t)at + ahead * sizeof($E);
    for (int line = 0; line < sizeof($T); line += 64) {
        __builtin_prefetch((__global const char *)(address + line), 0, 2);
    }
}

//: stream
// Hold this vector back, and stream the cache lines that start in the one from two steps ago.
// `held` has the last two vectors of this run, of which `count` are real. They end at `held_end`.
void stream_$T(
    $T value, __global $E *to, $T *held, __global $E **held_end, int *count, bool may_stream
) {
    if (to != *held_end || !may_stream || (size_t)to % 16 || sizeof($T) < 64) {  // A new run.
        store_held_$T(held, *held_end, *count);
        vstore$N(value, 0, to);  // No streamed line will cover its first elements.
        *count = 0;
    } else if (*count == 2) {
        const int first = -(size_t)to % 64 / 16;  // How many pieces lie before a line starts.
        const union { $T whole[2]; uint4 pieces[sizeof($T) / 8]; } bits = {{held[0], held[1]}};
        __global uint4 *pieces = (__global uint4 *)(to - 2 * $N);
        #pragma unroll
        for (int piece = 0; piece < sizeof($T) / 16; piece++) {
            __builtin_nontemporal_store(bits.pieces[first + piece], pieces + first + piece);
        }
    }
    held[0] = held[1];
    held[1] = value;
    *held_end = to + $N;
    *count = min(*count + 1, 2);
}

//: store_held
// At the end of a run. If it had only one vector, that was stored at once.
void store_held_$T($T *held, __global $E *held_end, int count) {
    if (count == 2) {
        vstore$N(held[0], 0, held_end - 2 * $N);
        vstore$N(held[1], 0, held_end - $N);
    }
}

//: end_stream
// Without the fence, the news that this work item has finished could overtake its stores.
void end_stream_$T($T *held, __global $E *held_end, int count) {
    store_held_$T(held, held_end, count);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

//: is_clear
// Within their pages, the loads must not trail the stores by a few vectors.
bool is_clear_$T(size_t stores, size_t loads) {
    const size_t lead = (stores - loads) % 4096;
    return lead <= sizeof($T) || lead > 512 + 2 * sizeof($T);
}
