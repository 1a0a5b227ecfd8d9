#include "common.cuh"

KERNEL fill(float* y, i64 n, float value) {
  putEach(y, n, 0, [&](i64) { return value; });
}

// scale multiplies by *by if that is given.
KERNEL scale(float* y, const float* x, const float* by, i64 n, float factor, int add) {
  if (by) factor = *by;
  if (factor == 1 && y == x && !add) return;
  putEach(y, n, add, [&](i64 i) { return x[i] * factor; });
}

// As backend.Func.
enum { EXP, LOG, SQRT, ABS, RELU, GELU, GELU_ERF, SILU, SIGMOID, TANH };

constexpr float GELU_LINEAR = 1.5957691216f, GELU_CUBIC = 0.044715f * GELU_LINEAR;

// Logistic is sigmoid(x) and its slope, from an exponential that can't overflow.
struct Logistic {
  float value, slope;
  __device__ Logistic(float x) {
    float e = expf(-fabsf(x)), upper = 1 / (1 + e), lower = e * upper;
    value = x < 0 ? lower : upper;
    slope = upper * lower;
  }
};

DEVICE float normalCDF(float x) { return 0.5f * erfcf(x * -0.70710678119f); }

template <int f>
DEVICE float valueOf(float x) {
  switch (f) {
    case EXP: return expf(x);
    case LOG: return logf(x);
    case SQRT: return sqrtf(x);
    case ABS: return fabsf(x);
    case RELU: return x <= 0 ? 0 : x;
    case GELU: return x * Logistic(x * (GELU_LINEAR + GELU_CUBIC * x * x)).value;
    case GELU_ERF: return x * normalCDF(x);
    case SILU: return x * Logistic(x).value;
    case SIGMOID: return Logistic(x).value;
    default: return tanhf(x);
  }
}

template <int f>
DEVICE float gradientOf(float dy, float x) {
  switch (f) {
    case EXP: return dy * expf(x);
    case LOG: return dy / x;
    case SQRT: return dy * (0.5f / sqrtf(x));
    case ABS: return dy * (x < 0 ? -1 : x > 0 ? 1 : x);
    case RELU: return x <= 0 ? 0 : dy;
    case GELU: {
      Logistic s(x * (GELU_LINEAR + GELU_CUBIC * x * x));
      return dy * (s.value + x * s.slope * (GELU_LINEAR + 3 * GELU_CUBIC * x * x));
    }
    case GELU_ERF: return dy * (normalCDF(x) + x * 0.3989422804f * expf(-0.5f * x * x));
    case SILU: {
      Logistic s(x);
      return dy * (s.value + x * s.slope);
    }
    case SIGMOID: return dy * Logistic(x).slope;
    default: return dy * (4 * Logistic(2 * x).slope);
  }
}

#define MAP(f)                                                                      \
  KERNEL map##f(float* y, const float* x, i64 n) {                                  \
    putEach(y, n, 0, [&](i64 i) { return valueOf<f>(x[i]); });                      \
  }                                                                                 \
  KERNEL mapGrad##f(float* dx, const float* dy, const float* x, i64 n, int add) {   \
    putEach(dx, n, add, [&](i64 i) { return gradientOf<f>(dy[i], x[i]); });         \
  }
MAP(EXP) MAP(LOG) MAP(SQRT) MAP(ABS) MAP(RELU) MAP(GELU) MAP(GELU_ERF) MAP(SILU) MAP(SIGMOID) MAP(TANH)

KERNEL swiGLU(float* y, const float* gate, const float* up, i64 n) {
  putEach(y, n, 0, [&](i64 i) { return valueOf<SILU>(gate[i]) * up[i]; });
}

KERNEL swiGLUGrad(float* dGate, float* dUp, const float* dy, const float* gate, const float* up, i64 n) {
  each(n, [&](i64 i) { return make_float2(gradientOf<SILU>(dy[i] * up[i], gate[i]), dy[i] * valueOf<SILU>(gate[i])); },
       [&](i64 i, float2 v) { dGate[i] = v.x, dUp[i] = v.y; });
}

KERNEL drop(float* y, const float* x, i64 n, i64 rowSize, Dropout d, int add) {
  u64 mixed = mix64(d.key);
  putEach(y, n, add, [&](i64 i) {
    i64 row = quotient(i, rowSize);
    u64 stream = mix64(mixed + d.firstRow + row);
    return __fmul_rn(x[i], dropFactor(d, (unsigned)stream + (unsigned)(i - row * rowSize), stream >> 32));
  });
}

KERNEL rotaryTable(float* table, const int* positions, const float* frequencies, i64 n, i64 half) {
  i64 i = threadNumber();
  if (i >= n) return;
  i64 row = quotient(i, half), j = i - row * half;
  sincosf((float)positions[row] * frequencies[j], &table[2 * half * row + half + j], &table[2 * half * row + j]);
}

// rotate turns n points, of which a head has half.
KERNEL rotate(float* y, const float* x, const float* table, i64 n, i64 half, i64 heads, i64 tableRows, float sign, int add) {
  auto place = [&](i64 i) { return i + quotient(i, half) * half; };
  each(n, [&](i64 i) {
    i64 head = quotient(i, half), token = quotient(head, heads), at = place(i);
    const float* angle = table + (token - quotient(token, tableRows) * tableRows) * 2 * half + i - head * half;
    float c = angle[0], s = angle[half] * sign, first = x[at], second = x[at + half];
    float2 v = make_float2(first * c - second * s, first * s + second * c);
    if (add) v.x += y[at], v.y += y[at + half];
    return v;
  }, [&](i64 i, float2 v) { y[place(i)] = v.x, y[place(i) + half] = v.y; });
}
