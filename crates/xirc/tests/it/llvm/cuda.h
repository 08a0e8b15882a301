#include "device.h"

typedef int CUresult, CUdevice, CUcontext, CUmodule, CUfunction;
typedef void *CUdeviceptr;

#define CUDA_SUCCESS 0
#define cuGetErrorName(...)
#define cuInit(...) 0
#define cuDeviceGet(...) 0
#define cuDevicePrimaryCtxRetain(...) 0
#define cuCtxSetCurrent(...) 0
#define cuModuleLoad(...) 0
#define cuModuleGetFunction(...) 0
#define cuMemAlloc allocate
#define cuMemcpyDtoH !memcpy
#define cuLaunchKernel(kernel, groups, y, z, size, v, w, shared, stream, arguments, extra) launch(groups * size, arguments)
