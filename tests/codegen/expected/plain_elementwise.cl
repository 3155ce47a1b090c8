// # in_0 is %a, in_1 is %b, out_0 is %mul
// for i in tasks(5):
//     for j1 in tasks(0, 7, 4096):
//         for j2 in range(j1, 7, 16):
//             for j in lanes(j2, 7):
//                 out_0[i, j] = sqrt(in_0[i, j]) * in_1[j]

__kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void fused(
    __global const float *in_0,
    __global const float *in_1,
    __global float *out_0,
    __global const long *layout)  // Offsets, sizes and strides, in elements.
{
    in_0 += layout[0];
    in_1 += layout[1];
    out_0 += layout[2];

    // Each work item computes a block of elements, 16 at a time.
    const long task = get_group_id(0);
    const long in_0_stride_i = layout[4];
    const long out_0_stride_i = layout[5];
    const long size_j = layout[6];
    const long tasks_j1 = layout[7];
    const long i = task / tasks_j1;
    const long j1 = task % tasks_j1 * 4096;
    const long j2_stop = min(j1 + 4096, size_j);
    for (long j2 = j1; j2 < j2_stop; j2 += 16) {
        const long j = j2;
        const int lanes = min(j2 + 16, j2_stop) - j2;
        const float16 load_0 = load_float16(in_0 + i * in_0_stride_i + j, 1, lanes);
        const float16 load_1 = load_float16(in_1 + j, 1, lanes);
        const float16 sqrt_2 = sqrt(load_0);
        const float16 mul_3 = sqrt_2 * load_1;
        store_float16(mul_3, out_0 + i * out_0_stride_i + j, 1, lanes);
    }
}
