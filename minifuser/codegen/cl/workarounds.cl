// Where a driver's own function is wrong. tests/ops/test_accuracy.py finds such places.
// helpers.py explains the headings and the holes.

//: sin,cos,tan float16
// If one lane is huge, PoCL 3 gets the small lanes wrong. So they are computed apart.
$T ${NAME}_$T($T x) {
    const $S is_huge = !(fabs(x) < 0x1p23f);
    const $T ordinary = $NAME(is_huge ? ($T)0 : x);
    return any(is_huge) ? (is_huge ? $NAME(x) : ordinary) : ordinary;
}

//: exp double
// PoCL 3 overflows just before the true result does, so take the last factor of e apart.
$T exp_$T($T x) {
    return exp(x > 709.0 ? x - 1.0 : x) * (x > 709.0 ? ($T)M_E : ($T)1);
}

//: sinh,cosh double
// PoCL 3 gives NaN just before the true result overflows, so take the last factor of e apart.
$T ${NAME}_$T($T x) {
    const $S is_far = fabs(x) > 709.0;
    return $NAME(is_far ? x - copysign(($T)1, x) : x) * (is_far ? ($T)M_E : ($T)1);
}

//: pow,fmod double16
// With AVX-512, PoCL 3 gets vectors of 8 or 16 doubles wrong, or never returns. Four are right.
$T ${NAME}_$T($T a, $T b) {
    return ($T)($NAME(a.s0123, b.s0123), $NAME(a.s4567, b.s4567),
                $NAME(a.s89ab, b.s89ab), $NAME(a.scdef, b.scdef));
}

//: exponent double16
// With AVX-512, PoCL 3 gets vectors of 8 or 16 doubles wrong. Four are right.
$T exponent_$T($T a) {
    return ($T)(exponent_double4(a.s0123), exponent_double4(a.s4567),
                exponent_double4(a.s89ab), exponent_double4(a.scdef));
}
