// Package driver calls NVIDIA's driver, cuBLASLt and NCCL, which it loads at run time without cgo.
package driver

import "unsafe"

// API is the C functions that the package uses. Each tag is a symbol. Tests fill it with Go functions.
type API struct {
	CUDA
	BLAS
	// LoadNCCL is called only when a communicator is wanted.
	LoadNCCL func() (*NCCL, error)
}

type (
	// Status is a C function's result, 0 for success.
	Status int32
	// Handle is a pointer to something inside a library.
	Handle uintptr
	// Pointer is an address on the GPU.
	Pointer uint64
	// Function is a kernel.
	Function Handle
	// Event is a place in the stream, and the time when the GPU got there.
	Event Handle
)

// CUDA is the driver's part of the API.
type CUDA struct {
	Init               func(flags uint32) Status                                                                 `c:"cuInit"`
	DriverGetVersion   func(version *int32) Status                                                               `c:"cuDriverGetVersion"`
	GetErrorString     func(status Status, text **byte) Status                                                   `c:"cuGetErrorString"`
	DeviceGetCount     func(count *int32) Status                                                                 `c:"cuDeviceGetCount"`
	DeviceGet          func(device *int32, ordinal int32) Status                                                 `c:"cuDeviceGet"`
	DeviceGetName      func(name *byte, size, device int32) Status                                               `c:"cuDeviceGetName"`
	DeviceGetAttribute func(value *int32, attribute, device int32) Status                                        `c:"cuDeviceGetAttribute"`
	PrimaryCtxRetain   func(context *Handle, device int32) Status                                                `c:"cuDevicePrimaryCtxRetain"`
	CtxSetCurrent      func(context Handle) Status                                                               `c:"cuCtxSetCurrent"`
	StreamCreate       func(stream *Handle, flags uint32) Status                                                 `c:"cuStreamCreate"`
	StreamSynchronize  func(stream Handle) Status                                                                `c:"cuStreamSynchronize"`
	MemGetInfo         func(free, total *uint64) Status                                                          `c:"cuMemGetInfo_v2"`
	MemAlloc           func(pointer *Pointer, bytes uint64) Status                                               `c:"cuMemAlloc_v2"`
	MemFree            func(pointer Pointer) Status                                                              `c:"cuMemFree_v2"`
	MemAllocHost       func(pointer *unsafe.Pointer, bytes uint64) Status                                        `c:"cuMemAllocHost_v2"`
	MemcpyHtoDAsync    func(dst Pointer, src unsafe.Pointer, bytes uint64, stream Handle) Status                 `c:"cuMemcpyHtoDAsync_v2"`
	MemcpyDtoHAsync    func(dst unsafe.Pointer, src Pointer, bytes uint64, stream Handle) Status                 `c:"cuMemcpyDtoHAsync_v2"`
	MemsetD8Async      func(dst Pointer, value uint8, bytes uint64, stream Handle) Status                        `c:"cuMemsetD8Async"`
	ModuleLoadDataEx   func(module *Handle, text string, n uint32, options *int32, values unsafe.Pointer) Status `c:"cuModuleLoadDataEx"`
	ModuleGetFunction  func(function *Function, module Handle, name string) Status                               `c:"cuModuleGetFunction"`
	EventCreate        func(event *Event, flags uint32) Status                                                   `c:"cuEventCreate"`
	EventRecord        func(event Event, stream Handle) Status                                                   `c:"cuEventRecord"`
	EventSynchronize   func(event Event) Status                                                                  `c:"cuEventSynchronize"`
	// Its _v2 would need a driver for CUDA 12.8.
	EventElapsedTime func(milliseconds *float32, from, to Event) Status `c:"cuEventElapsedTime"`

	LaunchKernel func(f Function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes uint32, stream Handle, parameters, extra unsafe.Pointer) Status `c:"cuLaunchKernel"`
}

// BLAS is cuBLASLt's part of the API.
type BLAS struct {
	LtCreate          func(handle *Handle) Status                                                   `c:"cublasLtCreate"`
	LtGetStatusString func(status Status) string                                                    `c:"cublasLtGetStatusString"`
	DescCreate        func(desc *Handle, computeType, scaleType int32) Status                       `c:"cublasLtMatmulDescCreate"`
	DescSet           Setter                                                                        `c:"cublasLtMatmulDescSetAttribute"`
	DescDestroy       func(desc Handle) Status                                                      `c:"cublasLtMatmulDescDestroy"`
	LayoutCreate      func(layout *Handle, dataType int32, rows, cols uint64, leading int64) Status `c:"cublasLtMatrixLayoutCreate"`
	LayoutSet         Setter                                                                        `c:"cublasLtMatrixLayoutSetAttribute"`
	LayoutDestroy     func(layout Handle) Status                                                    `c:"cublasLtMatrixLayoutDestroy"`
	PreferenceCreate  func(preference *Handle) Status                                               `c:"cublasLtMatmulPreferenceCreate"`
	PreferenceSet     Setter                                                                        `c:"cublasLtMatmulPreferenceSetAttribute"`
	PreferenceDestroy func(preference Handle) Status                                                `c:"cublasLtMatmulPreferenceDestroy"`

	AlgoGetHeuristic func(handle, desc, a, b, c, d, preference Handle, wanted int32, results *Heuristic, found *int32) Status `c:"cublasLtMatmulAlgoGetHeuristic"`

	Matmul func(handle, desc Handle, alpha unsafe.Pointer, a Pointer, aLayout Handle, b Pointer, bLayout Handle, beta unsafe.Pointer,
		c Pointer, cLayout Handle, d Pointer, dLayout Handle, algorithm *Algorithm, workspace Pointer, bytes uint64, stream Handle) Status `c:"cublasLtMatmul"`
}

// A Setter sets an attribute of one of cuBLASLt's descriptors.
type Setter = func(descriptor Handle, attribute int32, value unsafe.Pointer, bytes uint64) Status

// NCCL is the collectives' part of the API.
type NCCL struct {
	GetErrorString func(status Status) string                                                             `c:"ncclGetErrorString"`
	GetUniqueID    func(id *UniqueID) Status                                                              `c:"ncclGetUniqueId"`
	CommInitRank   func(comm *Handle, size int32, id UniqueID, rank int32) Status                         `c:"ncclCommInitRank"`
	CommDestroy    func(comm Handle) Status                                                               `c:"ncclCommDestroy"`
	CommAbort      func(comm Handle) Status                                                               `c:"ncclCommAbort"`
	ReduceScatter  func(src, dst Pointer, n uint64, dataType, op int32, comm, stream Handle) Status       `c:"ncclReduceScatter"`
	AllGather      func(src, dst Pointer, n uint64, dataType int32, comm, stream Handle) Status           `c:"ncclAllGather"`
	Reduce         func(src, dst Pointer, n uint64, dataType, op, root int32, comm, stream Handle) Status `c:"ncclReduce"`
	Broadcast      func(src, dst Pointer, n uint64, dataType, root int32, comm, stream Handle) Status     `c:"ncclBroadcast"`
}

// Algorithm is cublasLtMatmulAlgo_t.
type Algorithm [8]uint64

// Heuristic is cublasLtMatmulHeuristicResult_t.
type Heuristic struct {
	Algorithm      Algorithm
	WorkspaceBytes uint64
	State          Status
	_              [5]int32
}

// UniqueID is ncclUniqueId.
type UniqueID struct{ Bytes [128]byte }

// LaunchExtra is the list of keys and values that gives cuLaunchKernel its arguments in one piece.
type LaunchExtra struct {
	BufferKey uintptr
	Buffer    *byte
	SizeKey   uintptr
	Size      *uint64
	End       uintptr
}

// JITLog is the values of the options JITErrorLog and JITErrorLogBytes.
type JITLog struct {
	Text  *byte
	Bytes uintptr
}
