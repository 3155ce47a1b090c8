// Faster versions of some ops, each for one vector type. A driver's own `exp` is a call into a
// library, round which every vector register is saved. These are inlined.
// helpers.py explains the headings and the holes.

//: expm1_near_zero float16
// e^r - 1 by its Taylor series. Seven terms fill a float if |r| <= ln(2) / 2.
$T expm1_near_zero_$T($T r) {
    #pragma OPENCL FP_CONTRACT ON
    const $T tail = 1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040));
    return r + r * r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * tail)));
}

//: split_exponent float16
// Write x as k ln(2) + r with k whole, so that e^x is 2^k e^r. Returns r.
$T split_exponent_$T($T x, $S *k) {
    #pragma OPENCL FP_CONTRACT ON
    const $T shift = 0x1.8p23f;  // Adding this leaves no bits for a fraction.
    const $T shifted = x * M_LOG2E_F + shift;
    const $T whole = shifted - shift;
    *k = as_$S(shifted) - as_$S(shift);
    // ln(2) in two parts. The first has so few bits that its product is exact.
    return (x - whole * 0x1.62e4p-1f) - whole * 0x1.7f7d1cp-20f;
}

//: power_of_two float16
$T power_of_two_$T($S k) {
    return as_$T((k + 127) << 23);
}

//: exp float16
$T exp_$T($T x) {
    $S k;
    const $T bounded = x < -104.0f ? ($T)(-104) : x > 89.0f ? ($T)89 : x;  // Past these: 0 or inf.
    const $T e_to_r = 1.0f + expm1_near_zero_$T(split_exponent_$T(bounded, &k));
    // In two steps, because 2^k alone may not fit a float when the result does.
    return e_to_r * power_of_two_$T(k >> 1) * power_of_two_$T(k - (k >> 1));
}

//: tanh float16
// With m = e^(2x) - 1, tanh(x) is m / (m + 2), which loses no digits near zero.
$T tanh_$T($T x) {
    #pragma OPENCL FP_CONTRACT ON
    $S k;
    const $T size = fabs(x) > 10.0f ? ($T)10 : fabs(x);  // From here on, it rounds to 1.
    const $T small = expm1_near_zero_$T(split_exponent_$T(size + size, &k));
    const $T m = power_of_two_$T(k) * small + (power_of_two_$T(k) - 1.0f);
    return copysign(m / (m + 2.0f), x);
}

//: sigmoid float16
// 1 / (1 + exp(-x)), arranged so that exp never overflows.
$T sigmoid_$T($T x) {
    const $T small = exp_$T(-fabs(x));
    return (x < 0.0f ? small : ($T)1) / (1.0f + small);
}
