// Our own exp, tanh, log, sin and cos, for whole vectors. A driver's version is a call into a
// library, around which every vector register is saved. These are inlined.
//
// Each one moves its argument into a short range, where a polynomial is accurate enough, and then
// moves the result back. The coefficients are Chebyshev fits (mpmath.chebyfit) on that range.
// A polynomial is summed in pairs, so that its multiplications need not wait for one another.
// Only in here may a * b + c round once: NumPy's own versions promise no particular bits either.
// helpers.py explains the headings and the holes.

//: rounding_shift float16,double16
// Adding this leaves no bits for a fraction. The sum's lowest bits are then the whole number.
$T rounding_shift_$T(void) {
    return ($T)(0x1.8p$FRACTION$F);
}

//: exp_near_zero float16
// e^r for |r| <= ln(2) / 2.
$T exp_near_zero_$T($T r) {
    #pragma OPENCL FP_CONTRACT ON
    const $T r2 = r * r;
    const $T high = (0.041666556f + r * 0.008363178f) + r2 * 0.0013926182f;
    return (1.0f + r) + r2 * ((0.5f + r * 0.16666576f) + r2 * high);
}

//: exp_near_zero double16
// e^r for |r| <= ln(2) / 2.
$T exp_near_zero_$T($T r) {
    #pragma OPENCL FP_CONTRACT ON
    const $T r2 = r * r;
    $T sum = 2.7620085455018414e-07 + r * 2.510038319586702e-08;
    sum = (2.4801521302241082e-05 + r * 2.7557268464831627e-06) + r2 * sum;
    sum = (0.001388888891720967 + r * 0.00019841269863050506) + r2 * sum;
    sum = (0.041666666666624136 + r * 0.008333333333330063) + r2 * sum;
    sum = (0.5000000000000001 + r * 0.16666666666666669) + r2 * sum;
    return (1.0 + r) + r2 * sum;
}

//: exp float16,double16
// With x = k ln(2) + r and k whole, e^x is 2^k e^r.
$T exp_$T($T x) {
    #pragma OPENCL FP_CONTRACT ON
    const $T far = ($T)($BIAS * 0.875$F);  // Past this, the result is 0 or infinite.
    x = -far > x ? -far : x;
    x = far < x ? far : x;
    const $T shift = rounding_shift_$T() + ($T)(2 * $BIAS);
    const $T shifted = x * 1.4426950408889634$F + shift;
    const $T k = shifted - shift;
    // ln(2) in two parts. The first has so few bits that its product is exact.
    const $T r = (x - k * ($T)($BITS == 32 ? 0x1.62e4p-1$F : 0x1.62e42ffp-1$F))
        - k * ($T)($BITS == 32 ? 0x1.7f7d1cp-20$F : -0x1.718432a1b0e26p-35$F);
    // 2^k in two factors, because it may not fit when the result does.
    const $U both = as_$U(shifted), first = both >> 1;
    return exp_near_zero_$T(r) * as_$T(first << $FRACTION) * as_$T((both - first) << $FRACTION);
}

//: sigmoid float16,double16
// 1 / (1 + exp(-x)), arranged so that exp never overflows.
$T sigmoid_$T($T x) {
    const $T small = exp_$T(-fabs(x));
    return (x < ($T)0 ? small : ($T)1) / (($T)1 + small);
}

//: tanh_near_zero float16
// tanh(r) for |r| <= ln(2) / 4.
$T tanh_near_zero_$T($T r) {
    #pragma OPENCL FP_CONTRACT ON
    const $T r2 = r * r;
    return r + r * r2 * (-0.3333333f + r2 * (0.13332243f + r2 * -0.052996375f));
}

//: tanh_near_zero double16
// tanh(r) for |r| <= ln(2) / 4.
$T tanh_near_zero_$T($T r) {
    #pragma OPENCL FP_CONTRACT ON
    const $T r2 = r * r, r4 = r2 * r2;
    $T sum = -0.008858934885676394 + r2 * 0.0034638986828279808;
    sum = (-0.05396825349931522 + r2 * 0.02186942179507352) + r4 * sum;
    sum = (-0.3333333333333328 + r2 * 0.1333333333321272) + r4 * sum;
    return r + r * r2 * sum;
}

//: tanh float16,double16
// Write |x| as k ln(2) / 2 + r. The tanh of the first term is exactly (2^k - 1) / (2^k + 1), and
// tanh(a + b) = (tanh a + tanh b) / (1 + tanh a tanh b).
$T tanh_$T($T x) {
    #pragma OPENCL FP_CONTRACT ON
    const $T size = ($T)20 < fabs(x) ? ($T)20 : fabs(x);  // From here on, it rounds to 1.
    const $T shift = rounding_shift_$T() + ($T)$BIAS;
    const $T shifted = size * 2.8853900817779268$F + shift;
    const $T t = tanh_near_zero_$T(size - (shifted - shift) * 0.34657359027997264$F);
    const $T power = as_$T(as_$U(shifted) << $FRACTION);
    const $T less = power - ($T)1, more = power + ($T)1;
    return as_$T(as_$U((less + more * t) / (more + less * t)) | (as_$U(x) & as_$U(($T)(-0.0f))));
}

//: log_series float16
// (2 atanh(s) / s - 2) / s^2, given s^2 <= 0.03.
$T log_series_$T($T s2) {
    #pragma OPENCL FP_CONTRACT ON
    return 0.66666687f + s2 * (0.39988774f + s2 * 0.29580277f);
}

//: log_series double16
// (2 atanh(s) / s - 2) / s^2, given s^2 <= 0.03.
$T log_series_$T($T s2) {
    #pragma OPENCL FP_CONTRACT ON
    const $T s4 = s2 * s2;
    $T sum = (0.1818289017031397 + s2 * 0.15331686868638428) + s4 * 0.14616878919029822;
    sum = (0.2857142862606338 + s2 * 0.22222211120449298) + s4 * sum;
    return (0.666666666666667 + s2 * 0.3999999999989931) + s4 * sum;
}

//: log float16,double16
// With x = 2^k (1 + f) and f small, log(x) is k ln(2) + 2 atanh(f / (2 + f)).
$T log_$T($T x) {
    #pragma OPENCL FP_CONTRACT ON
    // Counting the bits from the root of a half makes 1 + f lie between that and the root of 2.
    const $U lowest = as_$U(($T)0.7071067811865476$F), one = as_$U(($T)1), unit = ($U)1 << $FRACTION;
    const $U bits = as_$U(x) + (one - lowest);
    const $T shift = rounding_shift_$T();
    const $T k = as_$T(as_$U(shift) | (bits >> $FRACTION)) - (shift + ($T)$BIAS);
    const $T f = as_$T((bits & (unit - 1)) + lowest) - ($T)1;
    const $T s = f / (($T)2 + f);
    const $T result = k * 0.6931471805599453$F + (f - s * (f - s * s * log_series_$T(s * s)));
    // Zero, and all that is subnormal, negative, infinite or NaN, is left to the driver.
    const $S is_special = as_$U(x) - unit >= as_$U(($T)INFINITY) - unit;
    return any_lane_$S(is_special) ? (is_special ? log(x) : result) : result;
}

//: any_lane int16,long16
int any_lane_$T($T tests) {
    const ${E}8 halves = tests.lo | tests.hi;
    return any(halves);
}

//: sin_near_zero float16
// sin(r) / r - 1, given r^2 <= 0.63.
$T sin_near_zero_$T($T r2) {
    #pragma OPENCL FP_CONTRACT ON
    return r2 * (-0.16666664f + r2 * (0.008332719f + r2 * -0.00019581697f));
}

//: cos_near_zero float16
// cos(r), given r^2 <= 0.63.
$T cos_near_zero_$T($T r2) {
    #pragma OPENCL FP_CONTRACT ON
    return 1.0f + r2 * (-0.5f + r2 * (0.041666664f + r2 * (-0.0013888273f + r2 * 2.4541736e-05f)));
}

//: sin_near_zero double16
// sin(r) / r - 1, given r^2 <= 0.63.
$T sin_near_zero_$T($T r2) {
    #pragma OPENCL FP_CONTRACT ON
    $T sum = -2.505108334942492e-08 + r2 * 1.5914677833463504e-10;
    sum = -0.00019841269836298818 + r2 * (2.7557315866991873e-06 + r2 * sum);
    return r2 * (-0.16666666666666663 + r2 * (0.008333333333330641 + r2 * sum));
}

//: cos_near_zero double16
// cos(r), given r^2 <= 0.63.
$T cos_near_zero_$T($T r2) {
    #pragma OPENCL FP_CONTRACT ON
    $T sum = 2.087611592985403e-09 + r2 * -1.1380473196309726e-11;
    sum = 2.480158729847807e-05 + r2 * (-2.7557317124365786e-07 + r2 * sum);
    sum = 0.041666666666666664 + r2 * (-0.0013888888888887205 + r2 * sum);
    return 1.0 + r2 * (-0.5 + r2 * sum);
}

//: less_quarter_turns float16
// x - k pi / 2. Pi is in three parts, and fma keeps each product exact, so that no digit is lost.
$T less_quarter_turns_$T($T x, $T k) {
    x = fma(k, ($T)(-0x1.921fb6p+0f), x);
    return fma(k, ($T)0x1.ee59dap-50f, fma(k, ($T)0x1.777a5cp-25f, x));
}

//: less_quarter_turns double16
// x - k pi / 2. Pi is in three parts, and fma keeps each product exact, so that no digit is lost.
$T less_quarter_turns_$T($T x, $T k) {
    x = fma(k, ($T)(-0x1.921fb54442d18p+0), x);
    return fma(k, ($T)0x1.f1976b7ed8fbcp-110, fma(k, ($T)(-0x1.1a62633145c07p-54), x));
}

//: turned_sin float16,double16
// sin(x + turns pi / 2), for x >= 0. Each quarter turn goes on to the next of sin, cos, -sin, -cos.
$T turned_sin_$T($T x, int turns) {
    #pragma OPENCL FP_CONTRACT ON
    const $T shifted = x * 0.6366197723675814$F + rounding_shift_$T();
    const $T r = less_quarter_turns_$T(x, shifted - rounding_shift_$T());
    const $U quarter = as_$U(shifted) + ($U)turns;
    const $T sine = r + r * sin_near_zero_$T(r * r), cosine = cos_near_zero_$T(r * r);
    const $T size = select(sine, cosine, quarter << ($BITS - 1));
    return as_$T(as_$U(size) ^ (quarter >> 1 << ($BITS - 1)));
}

//: huge_sin,huge_cos float16,double16
// One lane at a time, since PoCL 3's vector version is wrong beside a huge lane.
__attribute__((noinline, cold))
$T ${NAME}_$T($T x, $T others, $S is_huge) {
    $E lanes[$N];
    vstore$N(x, 0, lanes);
    for (int lane = 0; lane < $N; lane++) lanes[lane] = $OP(lanes[lane]);
    return is_huge ? vload$N(0, lanes) : others;
}

//: is_huge_angle float16,double16
// Past this, three parts of pi are not enough.
$S is_huge_angle_$T($T x) {
    return fabs(x) > ($T)($BITS == 32 ? 0x1p17f : 0x1p40f);
}

//: sin float16,double16
$T sin_$T($T x) {
    const $T result = as_$T(as_$U(turned_sin_$T(fabs(x), 0)) ^ (as_$U(x) & as_$U(($T)(-0.0f))));
    const $S is_huge = is_huge_angle_$T(x);
    return any_lane_$S(is_huge) ? huge_sin_$T(x, result, is_huge) : result;
}

//: cos float16,double16
$T cos_$T($T x) {
    const $T result = turned_sin_$T(fabs(x), 1);
    const $S is_huge = is_huge_angle_$T(x);
    return any_lane_$S(is_huge) ? huge_cos_$T(x, result, is_huge) : result;
}
