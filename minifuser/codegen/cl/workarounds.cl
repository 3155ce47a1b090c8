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
