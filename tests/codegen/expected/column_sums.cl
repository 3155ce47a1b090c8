// # in_0 is %x, out_0 is %sum
// # Launch 0
// for i1 in tasks(0, 1000, 1008):
//     for r1 in tasks(0, 4096, 256):
//         sum_1_all[:] = 0
//         for r2 in range(r1, r1 + 256, 4):
//             for i2 in range(i1, 1000, 16):  # The last one starts early.
//                 for i in lanes(i2, i2 + 16):
//                     sum_1_block = 0
//                     for r in range(r2, r2 + 4):
//                         prefetch(in_0[r + 4, i])
//                         sum_1_block += in_0[r, i]
//                     sum_1_all[i] += sum_1_block  # With Kahan's compensation.
//         for i2 in range(i1, 1000, 16):  # The last one starts early.
//             sum_1_parts[i, this_part] = sum_1_all[i]
// # Launch 1
// for i1 in tasks(0, 1000, 1008):
//     for r1 in tasks(0, 4096, 256):
//         if first_task_of(r1):
//             sum_1_all[:] = 0
//             for i2 in range(i1, 1000, 16):  # The last one starts early.
//                 for part in range(16):
//                     sum_1_all[i] += sum_1_parts[i, part]  # With Kahan's compensation.
//             for i2 in range(i1, 1000, 16):  # The last one starts early.
//                 for i in lanes(i2, i2 + 16):
//                     out_0[i] = sum_1_all[i]

__kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void fused_0(
    __global const float *in_0,
    __global float *out_0,
    __global uchar *scratch,
    __global const long *layout)  // Offsets, sizes and strides, in elements.
{
    in_0 += layout[0];
    out_0 += layout[1];

    // Each work item reduces a part of a block of rows, one in each lane. It takes 2 launches.
    const long task = get_group_id(0);
    const long sum_1_parts_offset = layout[3];
    const long in_0_stride_r = layout[4];
    const long step_i1 = layout[5];
    const long size_i = layout[6];
    const long step_r1 = layout[7];
    const long size_r = layout[8];
    const long tasks_r1 = layout[9];
    __global float16 *sum_1_parts = (__global float16 *)(scratch + sum_1_parts_offset);
    const long i1 = task / tasks_r1 * step_i1;
    const long r1 = task % tasks_r1 * step_r1;

    // Pass 0 over the row: find sum_1.
    float16 sum_1_all[129];
    for (int at = 0; at < 129; at++) sum_1_all[at] = (float16)(0.0f);
    float16 sum_1_lost[129];
    for (int at = 0; at < 129; at++) sum_1_lost[at] = (float16)(0.0f);
    {
        const long r2_stop = min(r1 + step_r1, size_r);
        for (long r2 = r1; r2 < r2_stop; r2 += 4) {
            const long i2_stop = min(i1 + step_i1, size_i);
            for (long i2_next = i1; i2_next < i2_stop; i2_next += 16) {
                const long i2 = min(i2_next, i2_stop - 16);
                const long i = i2;
                float16 sum_1_block = (float16)(0.0f);
                {
                    const long r_stop = min(r2 + 4, r2_stop);
                    for (long r = r2; r < r_stop; r++) {
                        const float16 load_0 = vload16(0, in_0 + i + r * in_0_stride_r);
                        prefetch_to_level_2_float16(in_0 + i + r * in_0_stride_r, 4 * in_0_stride_r);
                        sum_1_block = sum_1_block + load_0;
                    }
                }
                add_compensated_float16(&sum_1_all[(i2_next - i1) / 16], &sum_1_lost[(i2_next - i1) / 16], sum_1_block);
            }
        }
    }
    const long i2_stop = min(i1 + step_i1, size_i);
    for (long i2_next = i1; i2_next < i2_stop; i2_next += 16) {
        const long i2 = min(i2_next, i2_stop - 16);
        sum_1_parts[(i1 / step_i1 * tasks_r1 + r1 / step_r1) * 129 + (i2_next - i1) / 16] = sum_1_all[(i2_next - i1) / 16];
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float16)))
void fused_1(
    __global const float *in_0,
    __global float *out_0,
    __global uchar *scratch,
    __global const long *layout)  // Offsets, sizes and strides, in elements.
{
    in_0 += layout[0];
    out_0 += layout[1];

    // Each work item reduces a part of a block of rows, one in each lane. It takes 2 launches.
    const long task = get_group_id(0);
    const long sum_1_parts_offset = layout[3];
    const long step_i1 = layout[5];
    const long tasks_r1 = layout[9];
    const long size_i = layout[6];
    const long step_r1 = layout[7];
    __global float16 *sum_1_parts = (__global float16 *)(scratch + sum_1_parts_offset);
    const long i1 = task / tasks_r1 * step_i1;
    const long r1 = task % tasks_r1 * step_r1;
    if (r1 == 0) {

        // Combine the parts of sum_1.
        float16 sum_1_all[129];
        for (int at = 0; at < 129; at++) sum_1_all[at] = (float16)(0.0f);
        float16 sum_1_lost[129];
        for (int at = 0; at < 129; at++) sum_1_lost[at] = (float16)(0.0f);
        {
            const long i2_stop = min(i1 + step_i1, size_i);
            for (long i2_next = i1; i2_next < i2_stop; i2_next += 16) {
                const long i2 = min(i2_next, i2_stop - 16);
                for (long part = 0; part < tasks_r1; part++) {
                    add_compensated_float16(&sum_1_all[(i2_next - i1) / 16], &sum_1_lost[(i2_next - i1) / 16], sum_1_parts[(i1 / step_i1 * tasks_r1 + part) * 129 + (i2_next - i1) / 16]);
                }
            }
        }
        const long i2_stop = min(i1 + step_i1, size_i);
        for (long i2_next = i1; i2_next < i2_stop; i2_next += 16) {
            const long i2 = min(i2_next, i2_stop - 16);
            const long i = i2;
            const float16 sum_1 = sum_1_all[(i2_next - i1) / 16];
            vstore16(sum_1, 0, out_0 + i);
        }
    }
}
