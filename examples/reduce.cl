// Two kernels to try `limpid explain divergence` on. The first has a barrier that some threads skip.

kernel void sum_wrong(global const float *input, local float *partial, global float *output) {
    unsigned thread = get_local_id(0);
    partial[thread] = input[get_global_id(0)];
    for (unsigned stride = get_local_size(0) / 2; stride > 0; stride /= 2) {
        if (thread < stride) {
            barrier(CLK_LOCAL_MEM_FENCE);
            partial[thread] += partial[thread + stride];
        }
    }
    output[get_group_id(0)] = partial[0];
}

kernel void search(global const int *keys, global int *positions) {
    int thread = get_global_id(0), position = 0;
    while (keys[position] < thread)
        position++;
    barrier(CLK_GLOBAL_MEM_FENCE);
    positions[thread] = position;
}
