// # in_0 is %x, out_0 is %max
// for i in tasks(64):
//     max_1 = -inf
//     for r1 in range(0, 1000, 128):
//         for r in workers(r1, min(r1 + 128, 1000)):
//             max_1 = max(max_1, in_0[i, r])
//     max_1 = max_of_workers(max_1)
//     if first_worker_of(r):
//         out_0[i] = max_1

__kernel __attribute__((reqd_work_group_size(128, 1, 1)))
void fused(
    __global const float *in_0,
    __global float *out_0,
    __global const long *layout)  // Offsets, sizes and strides, in elements.
{
    __local float shared_float[128] __attribute__((aligned(64)));
    in_0 += layout[0];
    out_0 += layout[1];
    const int worker = get_local_id(0);

    // Each work item reduces one row, with the other 127 of its group.
    const long task = get_group_id(0);
    const long in_0_stride_i = layout[3];
    const long size_r = layout[4];
    const long i = task;

    // Pass 0 over the row: find max_1.
    float max_1 = (float)(-INFINITY);
    #pragma clang loop vectorize(disable)
    for (long r1 = 0; r1 < size_r; r1 += 128) {
        const long r_stop = min(r1 + 128, size_r);
        const long r = r1 + worker;
        if (r < r_stop) {
            const float load_0 = in_0[i * in_0_stride_i + r];
            max_1 = maximum_float(max_1, load_0);
        }
    }
    shared_float[worker] = max_1;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int gap = 64; gap > 0; gap /= 2) {
        if (worker < gap) shared_float[worker] = maximum_float(shared_float[worker], shared_float[worker + gap]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    max_1 = *(volatile __local float *)shared_float;
    barrier(CLK_LOCAL_MEM_FENCE);  // All must have read it before it is used again.
    if (worker == 0) {
        out_0[i] = max_1;
    }
}
