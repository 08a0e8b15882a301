/* Renders on an NVIDIA GPU, through CUDA's driver API:
 *
 *     xirc emit --llvm --target nvptx64 fixtures/workloads/renderer.xir -o renderer.ll
 *     clang-22 -O2 --target=nvptx64-nvidia-cuda -march=sm_75 --cuda-feature=+ptx63 -nogpulib -S renderer.ll -o renderer.ptx
 *     cc -I. -I/usr/local/cuda/include examples/gpu/cuda.c -lcuda -o render
 *     ./render renderer.ptx 512 64 image.f32 */
#include <cuda.h>

#include "job.h"

#define CHECK(call) check(call, #call)

static void check(CUresult result, const char *call) {
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS) return;
    cuGetErrorName(result, &name);
    fail(call, name);
}

int main(int argc, char **argv) {
    job it = read_job(argc, argv);
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, it.module));
    CHECK(cuModuleGetFunction(&kernel, module, xir_KERNEL));

    double start = now();
    CUdeviceptr frames, states, outs, image;
    CHECK(cuMemAlloc(&frames, it.frames_bytes));
    CHECK(cuMemAlloc(&states, it.states_bytes));
    CHECK(cuMemAlloc(&outs, it.outs_bytes));
    CHECK(cuMemAlloc(&image, it.image_bytes));

    uint32_t fresh = 1, steps = STEPS;
    int32_t first = 0;
    void *arguments[] = {&frames, &states, &outs,    &it.pixels,  &fresh, &steps,
                         &first,  &it.size, &it.samples, &image, &it.length};
    do {
        CHECK(cuLaunchKernel(kernel, it.groups, 1, 1, GROUP, 1, 1, 0, NULL, arguments, NULL));
        CHECK(cuMemcpyDtoH(it.states, states, it.states_bytes));
        fresh = 0;
    } while (any_waits(&it));
    CHECK(cuMemcpyDtoH(it.image, image, it.image_bytes));
    finish(&it, start);
}
