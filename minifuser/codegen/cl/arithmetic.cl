// Where NumPy's arithmetic differs from C's. helpers.py explains the headings and the holes.
// Each function serves scalars and vectors, so it chooses with `?:` and never with `if`.

//: wrapping_add
// Signed overflow is undefined in C. Unsigned arithmetic wraps around, as NumPy's does.
$T wrapping_add_$T($T a, $T b) {
    return as_$T(convert_$U(convert_$W(a) + convert_$W(b)));
}

//: wrapping_sub
$T wrapping_sub_$T($T a, $T b) {
    return as_$T(convert_$U(convert_$W(a) - convert_$W(b)));
}

//: wrapping_mul
$T wrapping_mul_$T($T a, $T b) {
    return as_$T(convert_$U(convert_$W(a) * convert_$W(b)));
}

//: safe_divisor i
// Dividing by 0, or the least integer by -1, traps. Any remainder by those is 0, as it is by 1.
$T safe_divisor_$T($T b) {
    return ((b == ($T)0) | (b == ($T)(-1))) ? ($T)1 : b;
}

//: safe_divisor u
// Dividing by 0 traps. NumPy's remainder by 0 is 0, as it is by 1.
$T safe_divisor_$T($T b) {
    return b == ($T)0 ? ($T)1 : b;
}

//: floor_divide i
// C rounds a quotient towards zero, and NumPy rounds it down.
$T floor_divide_$T($T a, $T b) {
    const $T divisor = safe_divisor_$T(b);
    const $T rounded_up = ((a % divisor != ($T)0) & ((a ^ b) < ($T)0)) ? ($T)1 : ($T)0;
    const $T quotient = a / divisor - rounded_up;
    return b == ($T)0 ? ($T)0 : b == ($T)(-1) ? wrapping_sub_$T(($T)0, a) : quotient;
}

//: floor_divide u
$T floor_divide_$T($T a, $T b) {
    return b == ($T)0 ? ($T)0 : a / safe_divisor_$T(b);
}

//: fmod f
$T fmod_$T($T a, $T b) {
    return fmod(a, b);
}

//: floor_divide f
// Not floor(a / b): 1 // 0.1 is 9, because 0.1 is a little over a tenth, but 1 / 0.1 rounds to 10.
$T floor_divide_$T($T a, $T b) {
    const $T rest = fmod_$T(a, b);
    const $T towards_zero = (a - rest) / b;
    const $S went_up = (rest != ($T)0) & ((rest < ($T)0) != (b < ($T)0));
    const $T nearly_whole = went_up ? towards_zero - ($T)1 : towards_zero;
    const $T below = floor(nearly_whole);
    const $T whole = nearly_whole - below > ($T)0.5f ? below + ($T)1 : below;
    return b == ($T)0 ? a / b : nearly_whole == ($T)0 ? copysign(($T)0, a / b) : whole;
}

//: remainder i
// C's remainder has the sign of a, and NumPy's has the sign of b.
$T remainder_$T($T a, $T b) {
    const $T rest = a % safe_divisor_$T(b);
    return ((rest != ($T)0) & ((rest ^ b) < ($T)0)) ? wrapping_add_$T(rest, b) : rest;
}

//: remainder u
$T remainder_$T($T a, $T b) {
    return a % safe_divisor_$T(b);
}

//: remainder f
// C's remainder has the sign of a, and NumPy's has the sign of b.
$T remainder_$T($T a, $T b) {
    const $T rest = fmod_$T(a, b);
    return rest == ($T)0 ? copysign(($T)0, b) : (rest < ($T)0) != (b < ($T)0) ? rest + b : rest;
}

//: power u
// Square and multiply, one bit of the exponent at a time.
$T power_$T($T base, $T exponent) {
    $T result = ($T)1;
    for (int bit = 0; bit < $BITS; bit++) {
        result = (exponent & ($T)1) != ($T)0 ? wrapping_mul_$T(result, base) : result;
        base = wrapping_mul_$T(base, base);
        exponent >>= 1;
    }
    return result;
}

//: gcd
// Euclid's algorithm. A lane that has finished waits for the others.
$T gcd_$T($T first, $T second) {
    $U a = abs(first), b = abs(second);
    while (any(b != ($U)0 ? ($S)(-1) : ($S)0)) {
        const $U rest = a % safe_divisor_$U(b);
        a = b != ($U)0 ? b : a;
        b = rest;
    }
    return as_$T(a);
}

//: sign iu
$T sign_$T($T a) {
    return a > ($T)0 ? ($T)1 : a == ($T)0 ? ($T)0 : ($T)(-1);
}

//: sign f
// OpenCL's sign() gives 0 for a NaN, and -0.0 for -0.0.
$T sign_$T($T a) {
    return a > ($T)0 ? ($T)1 : a < ($T)0 ? ($T)(-1) : a == ($T)0 ? ($T)0 : a;
}

//: minimum f
// A NaN in either operand wins. `select(b, a, test)` is `test ? a : b`, but with AVX2, Intel's
// compiler makes faster code of it.
$T minimum_$T($T a, $T b) {
    return select(select(b, a, ($S)(a < b)), a, ($S)isnan(a));
}

//: maximum f
// A NaN in either operand wins.
$T maximum_$T($T a, $T b) {
    return select(select(b, a, ($S)(a > b)), a, ($S)isnan(a));
}

//: minimum iu
$T minimum_$T($T a, $T b) {
    return min(a, b);
}

//: maximum iu
$T maximum_$T($T a, $T b) {
    return max(a, b);
}

//: left_shift
// A count that is too large, or negative, shifts every bit out.
$T left_shift_$T($T a, $T count) {
    const $U shifted = convert_$U(convert_$W(a) << convert_$W(count));
    return as_$U(count) < ($U)$BITS ? as_$T(shifted) : ($T)0;
}

//: right_shift i
// A count that is too large, or negative, leaves only the sign.
$T right_shift_$T($T a, $T count) {
    return a >> min(as_$U(count), ($U)($BITS - 1));
}

//: right_shift u
$T right_shift_$T($T a, $T count) {
    return count < ($T)$BITS ? a >> count : ($T)0;
}

//: mantissa
$T mantissa_$T($T a) {
    int$N unused;
    return frexp(a, &unused);
}

//: exponent
$T exponent_$T($T a) {
    int$N exponent;
    frexp(a, &exponent);
    return isfinite(a) ? convert_$T(exponent) : ($T)0;
}

//: sigmoid
// 1 / (1 + exp(-x)), arranged so that exp never overflows.
$T sigmoid_$T($T x) {
    const $T small = exp(-fabs(x));
    return (x < ($T)0 ? small : ($T)1) / (($T)1 + small);
}

//: multiply_add f
// A product's term may be added with one rounding, as in BLAS. That is one instruction: an FMA.
$T multiply_add_$T($T a, $T b, $T total) {
    #pragma OPENCL FP_CONTRACT ON
    return a * b + total;
}

//: multiply_add iu
$T multiply_add_$T($T a, $T b, $T total) {
    return wrapping_add_$T(wrapping_mul_$T(a, b), total);
}

//: any_true uchar16
bool any_true_$T($T tests) {
    return (as_ulong2(tests).lo | as_ulong2(tests).hi) != 0;
}

//: any_true u
bool any_true_$T($T test) {
    return test;
}

//: add_compensated
// Kahan's summation: `lost` keeps the low bits that did not fit into `total`, for next time.
void add_compensated_$T($T *total, $T *lost, $T term) {
    const $T corrected = term + *lost;
    const $T sum = *total + corrected;
    *lost = isfinite(sum) ? corrected - (sum - *total) : ($T)0;
    *total = sum;
}
