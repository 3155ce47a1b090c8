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
// Write the vector that was held back, past the cache, and hold this one back instead.
// That needs an aligned address, and NumPy aligns only to 16 bytes. See hints.py.
void stream_$T($T value, __global $E *to, $T *held, __global $E **held_for, bool may_stream) {
    if (*held_for && may_stream && (size_t)*held_for % 16 == 0) {
        const union { $T whole; uint4 pieces[sizeof($T) / 16]; } bits = {*held};
        #pragma unroll
        for (int piece = 0; piece < sizeof($T) / 16; piece++) {
            __builtin_nontemporal_store(bits.pieces[piece], (__global uint4 *)*held_for + piece);
        }
    } else if (*held_for) {
        vstore$N(*held, 0, *held_for);
    }
    *held = value;
    *held_for = to;
}

//: end_stream
// Without the fence, the news that this work item has finished could overtake its stores.
void end_stream_$T($T held, __global $E *held_for) {
    if (held_for) vstore$N(held, 0, held_for);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

//: is_clear
// Within their pages, the loads must not trail the stores by a few vectors.
bool is_clear_$T(size_t stores, size_t loads) {
    const size_t lead = (stores - loads) % 4096;
    return lead <= sizeof($T) || lead > 512 + sizeof($T);
}
