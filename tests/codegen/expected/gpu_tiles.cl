// # in_0 is %a, in_1 is %transpose, out_0 is %add
// for i1 in tasks(0, 500, 32):
//     for j1 in tasks(0, 600, 32):
//         for j0 in range(j1, min(j1 + 32, 600), 4):
//             for j in workers(j0, j0 + 4):
//                 for i0 in range(i1, min(i1 + 32, 500), 32):
//                     for i in workers(i0, min(i0 + 32, min(i1 + 32, 500))):
//                         in_1_tile[j, i] = in_1[j, i]
//         barrier()
//         for i2 in range(i1, min(i1 + 32, 500), 4):
//             for i in workers(i2, i2 + 4):
//                 for j in workers(j1, min(j1 + 32, 600)):
//                     out_0[i, j] = in_0[i, j] + in_1_tile[j, i]

__kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void fused(
    __global const float *in_0,
    __global const float *in_1,
    __global float *out_0,
    __global const long *layout)  // Offsets, sizes and strides, in elements.
{
    __local float in_1_tile[1056] __attribute__((aligned(64)));
    in_0 += layout[0];
    in_1 += layout[1];
    out_0 += layout[2];
    const int worker = get_local_id(0);

    // Each work item computes a block of elements.
    const long task = get_group_id(0);
    const long in_1_stride_j = layout[4];
    const long size_i = layout[5];
    const long size_j = layout[6];
    const long in_0_stride_i = layout[7];
    const long out_0_stride_i = layout[8];
    const long tasks_j1 = layout[9];
    const long i1 = task / tasks_j1 * 32;
    const long j1 = task % tasks_j1 * 32;
    {
        const long j0_stop = min(j1 + 32, size_j);
        for (long j0 = j1; j0 < j0_stop; j0 += 4) {
            const long j_stop = min(j0 + 4, j0_stop);
            const long j = j0 + worker / 32;
            if (j < j_stop) {
                const long i0_stop = min(i1 + 32, size_i);
                for (long i0 = i1; i0 < i0_stop; i0 += 32) {
                    const long i_stop = min(i0 + 32, i0_stop);
                    const long i = i0 + worker % 32;
                    if (i < i_stop) {
                        const float load_1 = in_1[i + j * in_1_stride_j];
                        in_1_tile[(j - j1) * 33 + (i - i1)] = load_1;
                    }
                }
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const long i2_stop = min(i1 + 32, size_i);
    for (long i2 = i1; i2 < i2_stop; i2 += 4) {
        const long i_stop = min(i2 + 4, i2_stop);
        const long i = i2 + worker / 32;
        if (i < i_stop) {
            const long j_stop = min(j1 + 32, size_j);
            const long j = j1 + worker % 32;
            if (j < j_stop) {
                const float load_0 = in_0[i * in_0_stride_i + j];
                const float load_1 = in_1_tile[(j - j1) * 33 + (i - i1)];
                const float add_2 = load_0 + load_1;
                out_0[i * out_0_stride_i + j] = add_2;
            }
        }
    }
}
