// Sums, and the kernels in which a block takes a row.
#include "common.cuh"

#define EACH_COLUMN(j) for (i64 j = threadIdx.x; j < cols; j += blockDim.x)

// Bands is x [outer, middle, inner] with the middle axis cut into bands. A block sums `width` columns of one band.
struct Bands { i64 middle, inner, band, bands, width; };

// sumBand adds up value(row, col), where rows count through all of x, into sums [outer, bands, inner].
template <class Value>
DEVICE void sumBand(float* sums, const Bands& b, int add, Value value) {
  __shared__ float parts[256];
  int width = b.width, height = blockDim.x / width, lane = threadIdx.x % width, step = threadIdx.x / width;
  i64 across = quotient(b.inner + width - 1, width), sum = quotient(blockIdx.x, across), outer = quotient(sum, b.bands);
  i64 col = (blockIdx.x - sum * across) * width + lane, first = (sum - outer * b.bands) * b.band, end = min(first + b.band, b.middle);
  float total = 0;
  if (col < b.inner)
    for (i64 row = first + step; row < end; row += height) total += value(outer * b.middle + row, col);
  __syncthreads();  // The last call may still be reading.
  parts[threadIdx.x] = total;
  for (int apart = height / 2; apart > 0; apart /= 2) {
    __syncthreads();
    if (step < apart) parts[threadIdx.x] = total += parts[threadIdx.x + apart * width];
  }
  if (step == 0 && col < b.inner) sums[sum * b.inner + col] = add ? total + sums[sum * b.inner + col] : total;
}

KERNEL sumBands(float* sums, const float* x, Bands b, int add) {
  sumBand(sums, b, add, [&](i64 row, i64 col) { return x[row * b.inner + col]; });
}

// A row is normalized as (x − mean)·inverse + offset, where the offset makes up for the rounding of the mean.
struct NormStats {
  float mean, inverse, offset;
  __device__ float unit(float x) const { return (x - mean) * inverse + offset; }
};

WIDE_KERNEL(1024) normalize(float* y, const float* x, const float* gain, const float* bias, NormStats* stats, i64 cols, float epsilon, int rms) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float mean = 0, sum = 0, squares = 0;
  if (!rms) {
    float first = x[0];
    EACH_COLUMN(j) mean += x[j] - first;
    mean = first + overBlock(mean, Plus()) / cols;
  }
  EACH_COLUMN(j) {
    float v = x[j] - mean;
    sum += v, squares += v * v;
  }
  float rest = rms ? 0 : overBlock(sum, Plus()) / cols, variance = overBlock(squares, Plus()) / cols - rest * rest;
  float inverse = 1 / sqrtf((variance < 0 ? 0 : variance) + epsilon);
  NormStats s = {mean, inverse, -rest * inverse};
  __syncthreads();  // All have read x[0], which y may replace.
  EACH_COLUMN(j) y[j] = s.unit(x[j]) * (gain ? gain[j] : 1) + (bias ? bias[j] : 0);
  if (stats && threadIdx.x == 0) stats[blockIdx.x] = s;
}

WIDE_KERNEL(1024) normalizeGrad(float* dx, const float* dy, const float* x, const float* gain, const NormStats* stats, i64 cols, int rms, int add) {
  x += blockIdx.x * cols, dy += blockIdx.x * cols, dx += blockIdx.x * cols;
  NormStats s = stats[blockIdx.x];
  auto gained = [&](i64 j) { return gain ? dy[j] * gain[j] : dy[j]; };
  float sum = 0, dot = 0;
  EACH_COLUMN(j) sum += gained(j), dot += gained(j) * s.unit(x[j]);
  sum = rms ? 0 : overBlock(sum, Plus()) / cols, dot = overBlock(dot, Plus()) / cols;
  EACH_COLUMN(j) {
    float v = (gained(j) - sum - s.unit(x[j]) * dot) * s.inverse;
    dx[j] = add ? dx[j] + v : v;
  }
}

KERNEL gainBands(float* sums, const float* dy, const float* x, const NormStats* stats, Bands b, int add) {
  sumBand(sums, b, add, [&](i64 row, i64 col) { return dy[row * b.inner + col] * stats[row].unit(x[row * b.inner + col]); });
}

// Spread is a row's largest value, or 0 if all are −Inf, and the sum of the exponentials below that.
struct Spread {
  float largest = -infinity(), sum = 0;
  __device__ Spread(const float* x, i64 cols) {
    EACH_COLUMN(j) largest = fmaxf(largest, x[j]);
    largest = overBlock(largest, Greater());
    if (largest == -infinity()) largest = 0;
    EACH_COLUMN(j) sum += expf(x[j] - largest);
    sum = overBlock(sum, Plus());
  }
};

WIDE_KERNEL(1024) softmax(float* y, const float* x, i64 cols, int logarithm) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  Spread s(x, cols);
  float logSum = logf(s.sum), inverse = s.sum == 0 ? 0 : 1 / s.sum;
  EACH_COLUMN(j) y[j] = logarithm ? x[j] - s.largest - logSum : expf(x[j] - s.largest) * inverse;
}

WIDE_KERNEL(1024) softmaxGrad(float* dx, const float* dy, const float* y, i64 cols, int logarithm, int add) {
  dx += blockIdx.x * cols, dy += blockIdx.x * cols, y += blockIdx.x * cols;
  float sum = 0;
  EACH_COLUMN(j) sum += logarithm ? dy[j] : dy[j] * y[j];
  sum = overBlock(sum, Plus());
  EACH_COLUMN(j) {
    float v = logarithm ? dy[j] - expf(y[j]) * sum : y[j] * (dy[j] - sum);
    dx[j] = add ? dx[j] + v : v;
  }
}

WIDE_KERNEL(1024) crossEntropy(float* grad, double* losses, const float* logits, const int* ids, const int* count, i64 cols, int ignore, float smoothing) {
  const float* x = logits + blockIdx.x * cols;
  float* dx = grad + blockIdx.x * cols;
  int id = ids[blockIdx.x];
  if (id == ignore || id < 0 || id >= cols) {
    if (grad) EACH_COLUMN(j) dx[j] = 0;
    if (threadIdx.x == 0) losses[blockIdx.x] = 0;
    return;
  }
  Spread s(x, cols);
  double gap = (double)s.largest - x[id];
  if (smoothing != 0) {
    float below = 0;
    EACH_COLUMN(j) below += s.largest - x[j];
    gap = (1 - smoothing) * gap + smoothing * (overBlock(below, Plus()) / cols);
  }
  if (threadIdx.x == 0) losses[blockIdx.x] = gap + logf(s.sum);
  if (!grad) return;
  __syncthreads();  // All have read x[id], which dx may replace.
  float weight = 1.0f / max(*count, 1), inverse = 1 / s.sum, even = smoothing / cols;
  EACH_COLUMN(j) dx[j] = (expf(x[j] - s.largest) * inverse - even - (j == id ? 1 - smoothing : 0)) * weight;
}

KERNEL sumLosses(double* sum, float* mean, const double* losses, const int* count, i64 cols, int add) {
  double total = 0;
  EACH_COLUMN(j) total += losses[j];
  total = overBlock(total, Plus());
  if (threadIdx.x > 0) return;
  *sum = total = add ? total + *sum : total;
  *mean = total / max(*count, 1);
}
