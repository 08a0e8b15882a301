#include "../device.h"

typedef int hipError_t, hipModule_t, hipFunction_t;

#define hipSuccess 0
#define hipGetErrorName(result) "failed"
#define hipModuleLoad(...) 0
#define hipModuleGetFunction(...) 0
#define hipMalloc allocate
#define hipMemcpy(to, from, bytes, kind) !memcpy(to, from, bytes)
#define hipModuleLaunchKernel(kernel, groups, y, z, size, v, w, shared, stream, arguments, extra) launch(groups * size, arguments)
