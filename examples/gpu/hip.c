/* Renders on an AMD GPU, through HIP's module API. Name your own processor in place of gfx1030:
 *
 *     xirc emit --llvm --target amdgcn fixtures/workloads/renderer.xir -o renderer.ll
 *     clang-22 -O2 --target=amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib renderer.ll -o renderer.hsaco
 *     cc -I. -I/opt/rocm/include -D__HIP_PLATFORM_AMD__ examples/gpu/hip.c -L/opt/rocm/lib -lamdhip64 -o render
 *     ./render renderer.hsaco 512 64 image.f32 */
#include <hip/hip_runtime_api.h>

#include "job.h"

#define CHECK(call) check(call, #call)

static void check(hipError_t result, const char *call) {
    if (result != hipSuccess) fail(call, hipGetErrorName(result));
}

int main(int argc, char **argv) {
    job it = read_job(argc, argv);
    hipModule_t module;
    hipFunction_t kernel;
    CHECK(hipModuleLoad(&module, it.module));
    CHECK(hipModuleGetFunction(&kernel, module, xir_KERNEL));

    double start = now();
    void *frames, *states, *outs, *image;
    CHECK(hipMalloc(&frames, it.frames_bytes));
    CHECK(hipMalloc(&states, it.states_bytes));
    CHECK(hipMalloc(&outs, it.outs_bytes));
    CHECK(hipMalloc(&image, it.image_bytes));

    uint32_t fresh = 1, steps = STEPS;
    int32_t first = 0;
    void *arguments[] = {&frames, &states, &outs,    &it.pixels,  &fresh, &steps,
                         &first,  &it.size, &it.samples, &image, &it.length};
    do {
        CHECK(hipModuleLaunchKernel(kernel, it.groups, 1, 1, GROUP, 1, 1, 0, NULL, arguments, NULL));
        CHECK(hipMemcpy(it.states, states, it.states_bytes, hipMemcpyDeviceToHost));
        fresh = 0;
    } while (any_waits(&it));
    CHECK(hipMemcpy(it.image, image, it.image_bytes, hipMemcpyDeviceToHost));
    finish(&it, start);
}
