// One launch serves all parameters: each block takes a piece of one.
#include "common.cuh"

constexpr int PIECE = 1 << 14;  // backend.Piece

struct Part {
  float *weights, *gradient, *first, *second;
  i64 n, firstPiece;
  float settings[10];
};

struct Piece {
  Part part;
  i64 lo, hi;
  __device__ Piece(const Part* parts, int count) {
    int at = 0;
    for (int end = count; end - at > 1;) {
      int middle = (at + end) / 2;
      if (parts[middle].firstPiece <= blockIdx.x) at = middle; else end = middle;
    }
    part = parts[at];
    lo = (blockIdx.x - part.firstPiece) * PIECE, hi = min(lo + PIECE, part.n);
  }
};

#define EACH_ELEMENT(i, piece) for (i64 i = piece.lo + threadIdx.x; i < piece.hi; i += blockDim.x)

// flush makes the moments of an unused weight 0, as on the CPU.
DEVICE float flush(float x) { return fabsf(x) < 1.17549435e-38f ? 0 : x; }

// The order of this sum must not depend on the size of the block, which follows the other parameters. So it has one warp's.
KERNEL sumSquares(double* sums, const Part* parts, int count) {
  Piece p(parts, count);
  float chains[8] = {};
  for (i64 first = p.lo + threadIdx.x; first < p.hi; first += 8 * WARP)
#pragma unroll
    for (int j = 0; j < 8; j++) {
      float g = first + j * WARP < p.hi ? p.part.gradient[first + j * WARP] : 0;
      chains[j] += g * g;
    }
  double sum = 0;
#pragma unroll
  for (int j = 0; j < 8; j++) sum += chains[j];
  sum = overLanes(sum, Plus());
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

WIDE_KERNEL(512) adamW(const Part* parts, int count) {
  Piece p(parts, count);
  const float* s = p.part.settings;
  float gradScale = s[0], keep = s[1], beta1 = s[2], rest1 = s[3], beta2 = s[4], rest2 = s[5], rate = s[6], rootScale = s[7], epsilon = s[8];
  EACH_ELEMENT(i, p) {
    float w = p.part.weights[i], g = p.part.gradient[i] * gradScale;
    float m = flush(beta1 * p.part.first[i] + rest1 * g), v = flush(beta2 * p.part.second[i] + rest2 * g * g);
    p.part.first[i] = m, p.part.second[i] = v;
    p.part.weights[i] = w * keep - rate * (m / (sqrtf(v) * rootScale + epsilon));
  }
}

WIDE_KERNEL(512) sgd(const Part* parts, int count) {
  Piece p(parts, count);
  const float* s = p.part.settings;
  float gradScale = s[0], decay = s[1], momentum = s[2], rate = s[3], nesterov = s[4];
  EACH_ELEMENT(i, p) {
    float w = p.part.weights[i], step = p.part.gradient[i] * gradScale + decay * w;
    if (p.part.first) {
      float v = p.part.first[i] = flush(momentum * p.part.first[i] + step);
      step = nesterov ? step + momentum * v : v;
    }
    p.part.weights[i] = w - rate * step;
  }
}
