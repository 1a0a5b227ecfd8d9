// The driver, NCCL, and the calls of cuBLASLt that need a GPU, as NVIDIA's headers declare them. Each checks that it gets
// what TestThroughC sends. The other calls of cuBLASLt are the real library's, which this one links.
#include <assert.h>
#include <cublasLt.h>
#include <cuda.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#define CONTEXT ((CUcontext)0x100000001)
#define STREAM ((CUstream)0x100000002)
#define MODULE ((CUmodule)0x100000003)
#define FUNCTION ((CUfunction)0x100000004)
#define EVENT ((CUevent)0x100000005)
#define BLAS ((cublasLtHandle_t)0x100000006)
#define COMM ((ncclComm_t)0x100000007)

static __thread CUcontext current;
#define OK(condition) assert(current == CONTEXT && (condition)); return 0

CUresult cuInit(unsigned flags) { return flags; }
CUresult cuDriverGetVersion(int* version) { *version = 13000; return 0; }
CUresult cuGetErrorString(CUresult status, const char** text) { *text = "stub's error"; return 0; }
CUresult cuDeviceGetCount(int* count) { *count = 2; return 0; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { *device = ordinal; return 0; }
CUresult cuDeviceGetName(char* name, int size, CUdevice device) { strncpy(name, "Stub", size); return device != 1; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) { *value = 8; return device != 1; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { *context = CONTEXT; return device != 1; }
CUresult cuCtxSetCurrent(CUcontext context) { current = context; OK(1); }
CUresult cuStreamCreate(CUstream* stream, unsigned flags) { *stream = STREAM; OK(flags == CU_STREAM_NON_BLOCKING); }
CUresult cuStreamSynchronize(CUstream stream) { OK(stream == STREAM); }
CUresult cuMemGetInfo(size_t* spare, size_t* total) { *spare = 5ul << 32, *total = 6ul << 32; OK(1); }
CUresult cuMemAlloc(CUdeviceptr* p, size_t n) { *p = (CUdeviceptr)aligned_alloc(256, n); OK(1); }
CUresult cuMemFree(CUdeviceptr p) { free((void*)p); OK(1); }
CUresult cuMemAllocHost(void** p, size_t n) { *p = malloc(n); OK(1); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void* src, size_t n, CUstream s) { memcpy((void*)dst, src, n); OK(s == STREAM); }
CUresult cuMemcpyDtoHAsync(void* dst, CUdeviceptr src, size_t n, CUstream s) { memcpy(dst, (void*)src, n); OK(s == STREAM); }
CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t n, CUstream s) { memset((void*)dst, value, n); OK(s == STREAM); }
CUresult cuModuleGetFunction(CUfunction* f, CUmodule module, const char* name) { *f = FUNCTION; OK(module == MODULE && !strcmp(name, "f")); }
CUresult cuEventCreate(CUevent* event, unsigned flags) { *event = EVENT; OK(flags == CU_EVENT_DEFAULT); }
CUresult cuEventRecord(CUevent event, CUstream s) { OK(event == EVENT && s == STREAM); }
CUresult cuEventSynchronize(CUevent event) { OK(event == EVENT); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent from, CUevent to) { *milliseconds = 1.5; OK(from == EVENT && to == EVENT); }

CUresult cuModuleLoadDataEx(CUmodule* module, const void* text, unsigned n, CUjit_option* options, void** values) {
  assert(n == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  *module = MODULE;
  if (!strcmp(text, "good")) return 0;
  strncpy(values[0], "line 1\nis bad", (size_t)values[1]);
  return CUDA_ERROR_INVALID_PTX;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                        CUstream s, void** parameters, void** extra) {
  assert(f == FUNCTION && gx == 70000 && bx == 96 && gy * gz * by * bz == 1 && !shared && s == STREAM && !parameters);
  assert(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END);
  OK(*(size_t*)extra[3] == 4 && !memcmp(extra[1], "abcd", 4));
}

// GOT reads an attribute back from the real library.
#define GOT(kind, object, type, attribute) \
  ({ type value; size_t n; assert(!cublasLt##kind##GetAttribute(object, attribute, &value, sizeof value, &n)); value; })
#define DESC(type, name) GOT(MatmulDesc, desc, type, CUBLASLT_MATMUL_DESC_##name)
#define LAYOUT(layout, type, name) GOT(MatrixLayout, layout, type, CUBLASLT_MATRIX_LAYOUT_##name)
#define PREFERENCE(type, name) GOT(MatmulPreference, preference, type, CUBLASLT_MATMUL_PREF_##name)

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { *handle = BLAS; OK(1); }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference,
    int wanted, cublasLtMatmulHeuristicResult_t results[], int* found) {
  assert(PREFERENCE(uint32_t, MIN_ALIGNMENT_A_BYTES) == 4 && PREFERENCE(uint32_t, MIN_ALIGNMENT_B_BYTES) == 16);
  assert(PREFERENCE(uint32_t, MIN_ALIGNMENT_C_BYTES) == 256 && PREFERENCE(uint32_t, MIN_ALIGNMENT_D_BYTES) == 256);
  results[0] = (cublasLtMatmulHeuristicResult_t){.algo.data[7] = 77, .workspaceSize = -1, .wavesCount = 1}, *found = 1;
  OK(handle == BLAS && wanted == 1 && c == d && PREFERENCE(uint64_t, MAX_WORKSPACE_BYTES) == 32 << 20);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, const void* alpha, const void* A, cublasLtMatrixLayout_t a,
    const void* B, cublasLtMatrixLayout_t b, const void* beta, const void* C, cublasLtMatrixLayout_t c, void* D, cublasLtMatrixLayout_t d,
    const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t size, cudaStream_t s) {
  int narrow = LAYOUT(a, uint32_t, TYPE) == CUDA_R_16BF;
  assert(DESC(int32_t, COMPUTE_TYPE) == (narrow ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_PEDANTIC));
  assert(DESC(int32_t, TRANSA) == CUBLAS_OP_T && DESC(int32_t, TRANSB) == CUBLAS_OP_T);
  assert(DESC(uint32_t, EPILOGUE) == CUBLASLT_EPILOGUE_BIAS && DESC(size_t, BIAS_POINTER) == 0x500000008);
  assert(LAYOUT(a, uint64_t, ROWS) == 5 && LAYOUT(a, uint64_t, COLS) == 3 && LAYOUT(a, int64_t, LD) == 6);
  assert(LAYOUT(b, int32_t, BATCH_COUNT) == 2 && LAYOUT(b, int64_t, STRIDED_BATCH_OFFSET) == 50 && LAYOUT(c, uint32_t, TYPE) == CUDA_R_32F);
  assert(A == (void*)0x200000004 && B == (void*)0x300000010 && C == (void*)0x400000000 && D == C && c == d);
  OK(handle == BLAS && *(float*)alpha == 1 && *(float*)beta == narrow && algorithm->data[7] == 77 && workspace && size == 32 << 20 && s == STREAM);
}

const char* ncclGetErrorString(ncclResult_t status) { return "stub's error"; }
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) { for (int i = 0; i < 128; i++) id->internal[i] = i; OK(1); }
ncclResult_t ncclCommAbort(ncclComm_t comm) { OK(comm == COMM); }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { OK(comm == COMM); }

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  for (int i = 0; i < 128; i++) assert(id.internal[i] == i);
  *comm = COMM;
  OK(size == 3 && rank == 1);
}

#define COLLECTIVE(from, to) src == (void*)from && dst == (void*)to && n == 4 && type == ncclFloat32 && comm == COMM && s == STREAM

ncclResult_t ncclReduceScatter(const void* src, void* dst, size_t n, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t s) {
  OK(COLLECTIVE(256, 272) && op == ncclSum);
}
ncclResult_t ncclAllGather(const void* src, void* dst, size_t n, ncclDataType_t type, ncclComm_t comm, cudaStream_t s) {
  OK(COLLECTIVE(272, 256));
}
ncclResult_t ncclReduce(const void* src, void* dst, size_t n, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t s) {
  OK(COLLECTIVE(256, 256) && op == ncclSum && root == 2);
}
ncclResult_t ncclBroadcast(const void* src, void* dst, size_t n, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t s) {
  OK(COLLECTIVE(256, 256) && root == 2);
}
