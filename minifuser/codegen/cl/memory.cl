// Moving values between memory and registers. helpers.py explains the headings and the holes.

//: load
// Read up to $N elements that lie `stride` apart.
$T load_$T(__global const $E *from, long stride, int lanes) {
    return stride == 1 && lanes == $N ? vload$N(0, from) : load_singly_$T(from, stride, lanes);
}

//: load_singly
// Spare lanes repeat the last element. Kept out of line, this slows neither the loop nor the build.
__attribute__((noinline, cold))
$T load_singly_$T(__global const $E *from, long stride, int lanes) {
    if (stride == 1) return load_first_$T(from, lanes);
    $E elements[$N];
    for (int lane = 0; lane < $N; lane++) elements[lane] = from[min(lane, lanes - 1) * stride];
    return vload$N(0, elements);
}

//: store
// Write the first `lanes` elements, `stride` apart.
void store_$T($T value, __global $E *to, long stride, int lanes) {
    if (stride == 1 && lanes == $N) vstore$N(value, 0, to);
    else store_singly_$T(value, to, stride, lanes);
}

//: store_singly
__attribute__((noinline, cold))
void store_singly_$T($T value, __global $E *to, long stride, int lanes) {
    if (stride == 1) { store_first_$T(value, to, lanes); return; }
    $E elements[$N];
    vstore$N(value, 0, elements);
    for (int lane = 0; lane < lanes; lane++) to[lane * stride] = elements[lane];
}

//: lane_numbers
$T lane_numbers_$T(void) {
    return ($T)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

//: first_lanes
// Put `filler` in the spare lanes, so that they do not count in a reduction.
$T first_lanes_$T($T value, int lanes, $T filler) {
    return lanes == $N ? value : (lane_numbers_$S() < ($S)lanes ? value : filler);
}

//: gather
// Where the stride and the count are constants, this comes down to a few instructions.
$T gather_$T(__global const $E *from, long stride, int lanes) {
    $E elements[$N];
    #pragma unroll
    for (int lane = 0; lane < $N; lane++) elements[lane] = from[min(lane, lanes - 1) * stride];
    return vload$N(0, elements);
}

//: position_in
// -1 is the last element. An index that is out of range is reported later, and must not be followed.
$T position_in_$T($T index, long size) {
    return clamp(index + ((index >> 63) & size), ($T)0, ($T)(size - 1));
}

//: look_up
// Each lane reads its own place.
$T look_up_$T(__global const $E *from, long$N places, int lanes) {
    long at[$N];
    $E elements[$N];
    vstore$N(places, 0, at);
    #pragma unroll
    for (int lane = 0; lane < $N; lane++) elements[lane] = from[lane < lanes ? at[lane] : at[0]];
    return vload$N(0, elements);
}

//: gather_tile
$T gather_tile_$T(__local const $E *from, int stride, int lanes) {
    $E elements[$N];
    #pragma unroll
    for (int lane = 0; lane < $N; lane++) elements[lane] = from[min(lane, lanes - 1) * stride];
    return vload$N(0, elements);
}

//: store_first
// Write the first `lanes` elements side by side, in pieces of 8, 4, 2 and 1.
void store_first_$T($T value, __global $E *to, int lanes) {
    if (lanes & 8) { vstore8(value.lo, 0, to); to += 8; value.lo = value.hi; }
    if (lanes & 4) { vstore4(value.s0123, 0, to); to += 4; value.s0123 = value.s4567; }
    if (lanes & 2) { vstore2(value.s01, 0, to); to += 2; value.s01 = value.s23; }
    if (lanes & 1) *to = value.s0;
}

//: load_first
// The same, to read. Spare lanes repeat the last element.
$T load_first_$T(__global const $E *from, int lanes) {
    $T value = ($T)from[lanes - 1];
    if (lanes & 2) value.s01 = vload2(0, from + (lanes & 12));
    if (lanes & 4) { value.s4567 = value.s0123; value.s0123 = vload4(0, from + (lanes & 8)); }
    if (lanes & 8) { value.hi = value.lo; value.lo = vload8(0, from); }
    return value;
}

//: store_transposed
// Write lane j of rows[i] to to[j * stride + i]. Dealing the 256 elements out, the even ones first
// and then the odd, moves each one's last index bit to the front. Four deals swap row and lane.
__attribute__((always_inline))
void store_transposed_$T($T *rows, __local $E *to, int stride) {
    #pragma unroll
    for (int deal = 0; deal < 4; deal++) {
        $T dealt[16];
        #pragma unroll
        for (int at = 0; at < 8; at++) {
            dealt[at] = ($T)(rows[2 * at].even, rows[2 * at + 1].even);
            dealt[at + 8] = ($T)(rows[2 * at].odd, rows[2 * at + 1].odd);
        }
        #pragma unroll
        for (int at = 0; at < 16; at++) rows[at] = dealt[at];
    }
    #pragma unroll
    for (int at = 0; at < 16; at++) vstore16(rows[at], 0, to + at * stride);
}

//: scatter
void scatter_$T($T value, __global $E *to, long stride, int lanes) {
    $E elements[$N];
    vstore$N(value, 0, elements);
    #pragma unroll
    for (int lane = 0; lane < $N; lane++) if (lane < lanes) to[lane * stride] = elements[lane];
}

//: store_fresh
// Store all but the first `done` lanes, which were computed from elements already overwritten.
__attribute__((noinline, cold))
void store_fresh_$T($T value, __global $E *to, long stride, int done, int lanes) {
    $E elements[$N];
    vstore$N(value, 0, elements);
    for (int lane = done; lane < lanes; lane++) to[lane * stride] = elements[lane];
}

//: fresh_lanes
// Put `filler` in the first `done` lanes, so that they do not count twice in a reduction.
$T fresh_lanes_$T($T value, int done, $T filler) {
    return lane_numbers_$S() < ($S)done ? filler : value;
}

//: half_to
// NumPy's float16 is kept as its 16 bits, and computed as float.
$T half_to_$T(ushort$N bits) {
    return vload_half$N(0, (const half *)&bits);
}

//: half_from
ushort$N half_from_$T($T value) {
    ushort$N bits;
    vstore_half${N}_rte(value, 0, (half *)&bits);
    return bits;
}

//: round_to_half
// NumPy rounds float16 after every operation.
float$N round_to_half_$T($T value) {
    return half_to_float$N(half_from_$T(value));
}
