// What all kernels share. They use no float atomics, so the same inputs give the same bits.
// An output may be the very buffer of an input, so nothing is __restrict__.

#define KERNEL extern "C" __global__ void
// A block of more than 256 threads can't start unless the driver's compiler was told to leave registers for it.
#define WIDE_KERNEL(threads) KERNEL __launch_bounds__(threads)
#define DEVICE static __device__ __forceinline__

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned short bf16;

constexpr unsigned ALL_LANES = 0xffffffff;
constexpr int WARP = 32;
constexpr int PER_THREAD = 4;  // elements, in each()

DEVICE float infinity() { return __int_as_float(0x7f800000); }
DEVICE float widen(bf16 x) { return __uint_as_float((unsigned)x << 16); }
DEVICE float widen(float x) { return x; }

// pack rounds two values to bfloat16, the first into the low half.
DEVICE unsigned pack(float low, float high) {
  unsigned both;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}

DEVICE i64 threadNumber() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// quotient avoids the slow 64-bit division where it can.
DEVICE i64 quotient(i64 a, i64 b) { return (a | b) >> 32 ? a / b : (unsigned)a / (unsigned)b; }

// each computes a thread's few elements before it stores any, so that their loads overlap.
template <class Compute, class Store>
DEVICE void each(i64 n, Compute compute, Store store) {
  i64 first = (i64)blockIdx.x * blockDim.x * PER_THREAD + threadIdx.x;
  decltype(compute(first)) values[PER_THREAD];
#pragma unroll
  for (int j = 0; j < PER_THREAD; j++)
    if (first + j * blockDim.x < n) values[j] = compute(first + j * blockDim.x);
#pragma unroll
  for (int j = 0; j < PER_THREAD; j++)
    if (first + j * blockDim.x < n) store(first + j * blockDim.x, values[j]);
}

// putEach sets y[i] = compute(i), or adds that.
template <class Compute>
DEVICE void putEach(float* y, i64 n, int add, Compute compute) {
  each(n, [&](i64 i) { float v = compute(i); return add ? v + y[i] : v; }, [&](i64 i, float v) { y[i] = v; });
}

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const { return a + b; }
};

// Greater passes over a NaN. Callers meet it again in the sum that follows.
struct Greater {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// overLanes combines each run of `lanes` neighbouring threads, and gives all of them the result.
template <int lanes = WARP, class T, class Op>
DEVICE T overLanes(T x, Op op) {
#pragma unroll
  for (int apart = lanes / 2; apart > 0; apart /= 2) x = op(x, __shfl_xor_sync(ALL_LANES, x, apart));
  return x;
}

// overBlock is overLanes for a block of whole warps.
template <class T, class Op>
DEVICE T overBlock(T x, Op op) {
  __shared__ T ofWarps[WARP];
  x = overLanes(x, op);
  if (blockDim.x == WARP) return x;
  __syncthreads();  // The last call may still be reading.
  if (threadIdx.x % WARP == 0) ofWarps[threadIdx.x / WARP] = x;
  __syncthreads();
  x = ofWarps[0];
#pragma unroll 1
  for (int warp = 1; warp < blockDim.x / WARP; warp++) x = op(x, ofWarps[warp]);
  return x;
}

// Dropout draws the mask of simd.Loops.Drop.
struct Dropout {
  u64 key;
  i64 firstRow;
  unsigned threshold;
  float scale;
};

DEVICE u64 mix64(u64 z) {
  z += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

DEVICE float dropFactor(const Dropout& d, unsigned counter, unsigned key) {
  unsigned h = (counter ^ counter >> 16) * 0x85ebca6b;
  h = (h ^ h >> 13 ^ key) * 0xc2b2ae35;
  h = (h ^ h >> 16) * 0x85ebca6b;
  return h >> 1 < d.threshold ? 0.0f : d.scale;
}
