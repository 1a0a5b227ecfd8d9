#include "common.cuh"

constexpr int MAX_AXES = 6;

// Walk is two layouts of one shape, innermost axis first.
struct Walk {
  i64 axes, sizes[MAX_AXES], first[MAX_AXES], second[MAX_AXES];
};

struct Places { i64 first, second; };

DEVICE Places placesOf(const Walk& w, i64 i) {
  Places at = {0, 0};
#pragma unroll
  for (int axis = 0; axis < MAX_AXES; axis++) {
    i64 rest = axis + 1 < w.axes ? quotient(i, w.sizes[axis]) : 0, index = i - rest * w.sizes[axis];
    at.first += index * w.first[axis], at.second += index * w.second[axis];
    if (axis + 1 >= w.axes) break;
    i = rest;
  }
  return at;
}

template <class T>
DEVICE void copy(T* dst, const T* src, i64 n, const Walk& w) {
  struct Move { i64 to; T value; };
  each(n, [&](i64 i) { Places at = placesOf(w, i); return Move{at.first, src[at.second]}; }, [&](i64, Move m) { dst[m.to] = m.value; });
}

KERNEL copy4(unsigned* dst, const unsigned* src, i64 n, Walk w) { copy(dst, src, n, w); }
KERNEL copy8(u64* dst, const u64* src, i64 n, Walk w) { copy(dst, src, n, w); }

// As backend.Binary.
enum { ADD, SUB, MUL, DIV };

KERNEL combine(float* z, const float* x, const float* y, i64 n, Walk w, int op, int add) {
  putEach(z, n, add, [&](i64 i) {
    Places at = placesOf(w, i);
    float a = x[at.first], b = y[at.second];
    return op == ADD ? a + b : op == SUB ? a - b : op == MUL ? a * b : a / b;
  });
}

KERNEL padColumns(float* y, const float* x, i64 n, i64 cols, i64 start, i64 end, int add) {
  putEach(y, n, add, [&](i64 i) {
    i64 row = quotient(i, cols), col = i - row * cols;
    return col >= start && col < end ? x[row * (end - start) + col - start] : 0;
  });
}

// A Source is a matrix of float32, or of bfloat16 if narrow.
struct Source {
  const void* data;
  i64 rows, cols, rowStride, colStride, narrow;
};

DEVICE float elementOf(const Source& s, i64 row, i64 col) {
  i64 at = row * s.rowStride + col * s.colStride;
  return s.narrow ? widen(((const bf16*)s.data)[at]) : ((const float*)s.data)[at];
}

KERNEL gatherMatrix(float* y, i64 n, Source s) {
  putEach(y, n, 0, [&](i64 i) { i64 row = quotient(i, s.cols); return elementOf(s, row, i - row * s.cols); });
}

// narrowMatrix writes n pairs of bfloat16 in rows of that many, padded with zeros to the right and below.
KERNEL narrowMatrix(unsigned* y, i64 n, i64 pairs, Source s) {
  each(n, [&](i64 i) {
    i64 row = quotient(i, pairs), col = 2 * (i - row * pairs);
    auto at = [&](i64 j) { return row < s.rows && j < s.cols ? elementOf(s, row, j) : 0.0f; };
    return pack(at(col), at(col + 1));
  }, [&](i64 i, unsigned both) { y[i] = both; });
}

// finishProduct stores a product that was made elsewhere, or zeros, with its bias.
KERNEL finishProduct(float* c, const float* product, const float* bias, i64 n, i64 cols, i64 cStride, i64 productStride, int add) {
  struct Entry { i64 at; float value; };
  each(n, [&](i64 i) {
    i64 row = quotient(i, cols), col = i - row * cols, at = row * cStride + col;
    float v = product ? product[row * productStride + col] : 0;
    if (bias) v += bias[col];
    return Entry{at, add ? v + c[at] : v};
  }, [&](i64, Entry e) { c[e.at] = e.value; });
}
