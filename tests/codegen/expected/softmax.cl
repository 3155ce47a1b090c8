// # in_0 is %x, out_0 is %div
// for i1 in tasks(0, 1024, 16):
//     for i in range(i1, i1 + 16):
//         # Pass 0 over the row: find max_1.
//         max_1 = -inf
//         for r1 in range(0, 1000, 16):  # The last one starts early.
//             for r in lanes(r1, r1 + 16):
//                 max_1 = max(max_1, in_0[i, r])
//         max_1 = max_of_lanes(max_1)
//         # Pass 1 over the row: find sum_4.
//         sum_4 = 0
//         for r2 in range(0, 1000, 256):
//             sum_4_block = 0
//             for r1 in range(r2, min(r2 + 256, 1000), 16):  # The last one starts early.
//                 for r in lanes(r1, r1 + 16):
//                     exp_3 = exp(in_0[i, r] - max_1)
//                     exp_3_cached[r] = exp_3
//                     sum_4_block += exp_3
//                     prefetch(in_0[i + 1, r])
//                     prefetch(out_0[i + 1, r])
//             sum_4 += sum_4_block  # With Kahan's compensation.
//         sum_4 = sum_of_lanes(sum_4)
//         # Pass 2 over the row: store it.
//         for r1 in range(0, 1000, 16):  # The last one starts early.
//             for r in lanes(r1, r1 + 16):
//                 out_0[i, r] = exp_3_cached[r] / sum_4

__kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void fused(
    __global const float *in_0,
    __global float *out_0,
    __global const long *layout)  // Offsets, sizes and strides, in elements.
{
    __local float16 exp_3_cached[2048] __attribute__((aligned(64)));
    in_0 += layout[0];
    out_0 += layout[1];

    // Each work item reduces a block of rows, 16 elements at a time.
    const long task = get_group_id(0);
    const long in_0_stride_i = layout[3];
    const long size_r = layout[4];
    const long out_0_stride_i = layout[5];
    const long step_i1 = layout[6];
    const long size_i = layout[7];
    const long i1 = task * step_i1;
    const long i_stop = min(i1 + step_i1, size_i);
    for (long i = i1; i < i_stop; i++) {

        // Pass 0 over the row: find max_1.
        float16 max_1 = (float16)(-INFINITY);
        for (long r1_next = 0; r1_next < size_r; r1_next += 16) {
            const long r1 = min(r1_next, size_r - 16);
            const long r = r1;
            const int done = r1_next - r;
            const float16 load_0 = vload16(0, in_0 + i * in_0_stride_i + r);
            max_1 = maximum_float16(max_1, load_0);
        }
        max_1 = maximum_float16(max_1, max_1.s89abcdef01234567);
        max_1 = maximum_float16(max_1, max_1.s45670123cdef89ab);
        max_1 = maximum_float16(max_1, max_1.s23016745ab89efcd);
        max_1 = maximum_float16(max_1, max_1.s1032547698badcfe);

        // Pass 1 over the row: find sum_4.
        float16 sum_4 = (float16)(0.0f);
        float16 sum_4_lost = (float16)(0.0f);
        for (long r2 = 0; r2 < size_r; r2 += 256) {
            float16 sum_4_block = (float16)(0.0f);
            {
                const long r1_stop = min(r2 + 256, size_r);
                for (long r1_next = r2; r1_next < r1_stop; r1_next += 16) {
                    const long r1 = min(r1_next, size_r - 16);
                    const long r = r1;
                    const int done = r1_next - r;
                    const float16 load_0 = vload16(0, in_0 + i * in_0_stride_i + r);
                    const float16 sub_2 = load_0 - max_1;
                    const float16 exp_3 = exp_float16(sub_2);
                    exp_3_cached[r1_next / 16] = exp_3;
                    sum_4_block = sum_4_block + fresh_lanes_float16(exp_3, done, (float16)(0.0f));
                    prefetch_float16(in_0 + i * in_0_stride_i + r, in_0_stride_i);
                    prefetch_float16(out_0 + i * out_0_stride_i + r, out_0_stride_i);
                }
            }
            add_compensated_float16(&sum_4, &sum_4_lost, sum_4_block);
        }
        sum_4 = sum_4 + sum_4.s89abcdef01234567;
        sum_4 = sum_4 + sum_4.s45670123cdef89ab;
        sum_4 = sum_4 + sum_4.s23016745ab89efcd;
        sum_4 = sum_4 + sum_4.s1032547698badcfe;

        // Pass 2 over the row: store it.
        for (long r1_next = 0; r1_next < size_r; r1_next += 16) {
            const long r1 = min(r1_next, size_r - 16);
            const long r = r1;
            const int done = r1_next - r;
            const float16 exp_3 = exp_3_cached[r1_next / 16];
            const float16 div_5 = exp_3 / sum_4;
            vstore16(div_5, 0, out_0 + i * out_0_stride_i + r);
        }
    }
}
