#include <math.h>

#include "number.h"

namespace pwops {
namespace {

// Separate partial sums let the compiler use vectors without reordering any addition.
constexpr int kLanes = 16;

template <typename T>
float sum_of_squares(const T* x, int64_t width) {
  float lanes[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= width; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += load(x[i + lane]) * load(x[i + lane]);
  }
  float sum = 0;
  for (; i < width; ++i) sum += load(x[i]) * load(x[i]);
  for (float lane : lanes) sum += lane;
  return sum;
}

template <typename T>
void rms_norm(const T* x, const T* weight, T* out, int64_t rows, int64_t width, float eps) {
  for (int64_t row = 0; row < rows; ++row, x += width, out += width) {
    const float scale = 1 / sqrtf(sum_of_squares(x, width) / width + eps);
    for (int64_t i = 0; i < width; ++i) store(out[i], load(x[i]) * scale * load(weight[i]));
  }
}

}  // namespace
}  // namespace pwops

void pwops_rms_norm(pwops_dtype dtype, const void* x, const void* weight, void* out, int64_t rows,
                    int64_t width, float eps) {
  pwops::with_type(dtype, [&](auto type) {
    using T = decltype(type);
    pwops::rms_norm(static_cast<const T*>(x), static_cast<const T*>(weight), static_cast<T*>(out),
                    rows, width, eps);
  });
}
