/* The few calls of CUDA's driver that the runner needs, with its rule for contexts: each thread
 * has its own stack, and work with none current fails. Device memory is host memory.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_CONTEXT = 201 };

static int primary;
static _Thread_local int depth;
static atomic_int live, refused;

#define NEEDS_CONTEXT \
    if (!depth) return refused++, INVALID_CONTEXT

int mock_depth(void) { return depth; }
int mock_live(void) { return live; }
int mock_refused(void) { return refused; }

static int allocate(void **address, size_t size) {
    NEEDS_CONTEXT;
    *address = malloc(size), live++;
    return SUCCESS;
}

static int release(void *address) {
    NEEDS_CONTEXT;
    free(address), live--;
    return SUCCESS;
}

static int copy(void *target, const void *source, size_t size) {
    NEEDS_CONTEXT;
    memcpy(target, source, size);
    return SUCCESS;
}

int cuInit(unsigned flags) { return SUCCESS; }
int cuGetErrorString(int error, const char **text) { return *text = "mock error", SUCCESS; }
int cuDeviceGetCount(int *count) { return *count = 1, SUCCESS; }
int cuDeviceGet(int *device, int number) { return *device = number, SUCCESS; }
int cuDeviceGetName(char *name, int size, int device) { return strcpy(name, "Orin"), SUCCESS; }
int cuDeviceComputeCapability(int *major, int *minor, int device) {
    return *major = 8, *minor = 7, SUCCESS;
}
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &primary, SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int device) { return SUCCESS; }
int cuCtxDetach(void *context) { return SUCCESS; }
int cuCtxPushCurrent_v2(void *context) { return depth++, SUCCESS; }
int cuCtxPopCurrent_v2(void **context) {
    NEEDS_CONTEXT;
    return *context = &primary, depth--, SUCCESS;
}
int cuMemAlloc_v2(void **address, size_t size) { return allocate(address, size); }
int cuMemHostAlloc(void **address, size_t size, unsigned flags) { return allocate(address, size); }
int cuStreamCreate(void **stream, unsigned flags) { return allocate(stream, 1); }
int cuMemFree_v2(void *address) { return release(address); }
int cuMemFreeHost(void *address) { return release(address); }
int cuStreamDestroy_v2(void *stream) { return release(stream); }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size, void *stream) {
    return copy(to, from, size);
}
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size, void *stream) {
    return copy(to, from, size);
}
int cuStreamSynchronize(void *stream) {
    NEEDS_CONTEXT;
    return SUCCESS;
}
