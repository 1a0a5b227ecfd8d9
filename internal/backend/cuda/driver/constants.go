package driver

// CI holds each of these to the name beside it, in NVIDIA's headers.
const (
	StatusOutOfMemory = 2   // CUDA_ERROR_OUT_OF_MEMORY
	StatusNoDevice    = 100 // CUDA_ERROR_NO_DEVICE
	CapabilityMajor   = 75  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	CapabilityMinor   = 76  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	StreamNonBlocking = 1   // CU_STREAM_NON_BLOCKING
	JITErrorLog       = 5   // CU_JIT_ERROR_LOG_BUFFER
	JITErrorLogBytes  = 6   // CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
	LaunchEnd         = 0   // CU_LAUNCH_PARAM_END_AS_INT
	LaunchBuffer      = 1   // CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT
	LaunchSize        = 2   // CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT

	StatusNotSupported = 15 // CUBLAS_STATUS_NOT_SUPPORTED
	TypeFloat32        = 0  // CUDA_R_32F
	TypeBFloat16       = 14 // CUDA_R_16BF
	ComputeFloat32     = 68 // CUBLAS_COMPUTE_32F
	ComputePedantic    = 69 // CUBLAS_COMPUTE_32F_PEDANTIC
	OpTranspose        = 1  // CUBLAS_OP_T
	DescTransposeA     = 3  // CUBLASLT_MATMUL_DESC_TRANSA
	DescTransposeB     = 4  // CUBLASLT_MATMUL_DESC_TRANSB
	DescEpilogue       = 7  // CUBLASLT_MATMUL_DESC_EPILOGUE
	DescBias           = 8  // CUBLASLT_MATMUL_DESC_BIAS_POINTER
	EpilogueBias       = 4  // CUBLASLT_EPILOGUE_BIAS
	LayoutBatch        = 5  // CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
	LayoutBatchStride  = 6  // CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
	PreferWorkspace    = 1  // CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
	PreferReductions   = 3  // CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK
	PreferAlignmentA   = 5  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES
	PreferAlignmentB   = 6  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES
	PreferAlignmentC   = 7  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES
	PreferAlignmentD   = 8  // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES
	ReduceInWorkspace  = 2  // CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE

	NCCLFloat32 = 7 // ncclFloat32
	NCCLSum     = 0 // ncclSum
)
