// The two number formats. Kernels compute in float32 and round once, when they store.
#pragma once

#include <stdint.h>
#include <string.h>

#include "polywheel_ops.h"

#if defined(__CUDACC__) || defined(__HIP__)
#define PWOPS_INLINE __host__ __device__ inline
#else
#define PWOPS_INLINE inline
#endif

namespace pwops {

struct BFloat16 {
  uint16_t bits;
};

PWOPS_INLINE float load(float value) { return value; }

PWOPS_INLINE float load(BFloat16 value) {
  const uint32_t bits = static_cast<uint32_t>(value.bits) << 16;
  float wide;
  memcpy(&wide, &bits, sizeof wide);
  return wide;
}

PWOPS_INLINE void store(float& place, float value) { place = value; }

PWOPS_INLINE void store(BFloat16& place, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  const uint32_t nearest_even = (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
  // Rounding would carry some NaNs over to infinity or zero.
  const bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
  place.bits = static_cast<uint16_t>(is_nan ? 0x7fc0u : nearest_even);
}

// Calls `body` with a value of the type that `dtype` names.
template <typename Body>
auto with_type(pwops_dtype dtype, Body body) {
  return dtype == PWOPS_FLOAT32 ? body(float{}) : body(BFloat16{});
}

}  // namespace pwops
