#include <math.h>

#include "number.h"

namespace pwops {
namespace {

template <typename T>
void silu_and_mul(const T* x, T* out, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; ++row, x += 2 * width, out += width) {
    for (int64_t i = 0; i < width; ++i) {
      const float gate = load(x[i]);
      store(out[i], gate / (1 + expf(-gate)) * load(x[width + i]));
    }
  }
}

}  // namespace
}  // namespace pwops

void pwops_silu_and_mul(pwops_dtype dtype, const void* x, void* out, int64_t rows, int64_t width) {
  pwops::with_type(dtype, [&](auto type) {
    using T = decltype(type);
    pwops::silu_and_mul(static_cast<const T*>(x), static_cast<T*>(out), rows, width);
  });
}
