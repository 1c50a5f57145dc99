// The ops as every framework sees them: check the inputs, make the output, call a kernel.
//
// `F` adapts one framework's tensors. See torch_ops.cpp for what it provides.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "polywheel_ops.h"

namespace pwops {

using Shape = std::vector<int64_t>;

enum class Element { kFloat32, kBFloat16, kInt64, kOther };

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

inline void check_launch(const char* op, const char* failure) {
  if (failure) throw std::runtime_error(std::string(op) + ": " + failure);
}

inline pwops_dtype float_type(Element element, const char* message) {
  require(element == Element::kFloat32 || element == Element::kBFloat16, message);
  return element == Element::kFloat32 ? PWOPS_FLOAT32 : PWOPS_BFLOAT16;
}

template <typename F, typename Tensor = typename F::Tensor>
Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  const auto dtype = float_type(F::element(x), "rms_norm: x must be float32 or bfloat16");
  const Shape shape = F::shape(x);
  require(!shape.empty(), "rms_norm: x must have at least one dimension");
  const int64_t width = shape.back();
  require(F::element(weight) == F::element(x), "rms_norm: weight must have the dtype of x");
  require(F::shape(weight) == Shape{width}, "rms_norm: weight must have shape [x.shape[-1]]");
  require(F::together(x, weight), "rms_norm: weight must be on the device of x");
  require(eps >= 0, "rms_norm: eps must be zero or more");

  Tensor out = F::empty(x, shape);
  if (out.numel() == 0) return out;
  const Tensor input = F::contiguous(x), scale = F::contiguous(weight);
  const int64_t rows = out.numel() / width;
  if (x.is_cpu()) {
    pwops_rms_norm(dtype, F::read(input), F::read(scale), F::write(out), rows, width, eps);
  } else {
    const typename F::Device device(x);
    check_launch("rms_norm",
                 pwops_device_rms_norm(device.stream, dtype, F::read(input), F::read(scale),
                                       F::write(out), rows, width, eps));
  }
  return out;
}

template <typename F, typename Tensor = typename F::Tensor>
Tensor silu_and_mul(const Tensor& x) {
  const auto dtype = float_type(F::element(x), "silu_and_mul: x must be float32 or bfloat16");
  Shape shape = F::shape(x);
  require(!shape.empty() && shape.back() % 2 == 0,
          "silu_and_mul: the last dimension of x must have an even size");
  const int64_t width = shape.back() /= 2;

  Tensor out = F::empty(x, shape);
  if (out.numel() == 0) return out;
  const Tensor input = F::contiguous(x);
  const int64_t rows = out.numel() / width;
  if (x.is_cpu()) {
    pwops_silu_and_mul(dtype, F::read(input), F::write(out), rows, width);
  } else {
    const typename F::Device device(x);
    check_launch("silu_and_mul", pwops_device_silu_and_mul(device.stream, dtype, F::read(input),
                                                           F::write(out), rows, width));
  }
  return out;
}

// A kernel cannot raise, so ids on a device are copied back and checked here.
template <typename F, typename Tensor>
void check_block_ids(const Tensor& ids, int64_t blocks) {
  const Tensor on_host = ids.is_cpu() ? ids : F::to_host(ids);
  const auto* values = static_cast<const int64_t*>(F::read(on_host));
  for (int64_t i = 0, count = ids.numel(); i < count; ++i) {
    if (values[i] < 0 || values[i] >= blocks) {
      throw std::out_of_range("gather_blocks: block id " + std::to_string(values[i]) +
                              " is out of range for " + std::to_string(blocks) + " blocks");
    }
  }
}

template <typename F, typename Tensor = typename F::Tensor>
Tensor gather_blocks(const Tensor& cache, const Tensor& block_ids) {
  const auto dtype =
      float_type(F::element(cache), "gather_blocks: cache must be float32 or bfloat16");
  Shape shape = F::shape(cache);
  require(!shape.empty(), "gather_blocks: cache must have at least one dimension");
  require(F::element(block_ids) == Element::kInt64, "gather_blocks: block_ids must be int64");
  require(F::shape(block_ids).size() == 1, "gather_blocks: block_ids must have one dimension");
  require(F::together(cache, block_ids), "gather_blocks: block_ids must be on the device of cache");
  const int64_t blocks = shape[0], count = shape[0] = block_ids.numel();

  Tensor out = F::empty(cache, shape);
  if (count == 0) return out;
  const Tensor table = F::contiguous(block_ids);
  check_block_ids<F>(table, blocks);
  if (out.numel() == 0) return out;
  const Tensor input = F::contiguous(cache);
  const auto* ids = static_cast<const int64_t*>(F::read(table));
  const int64_t block_bytes = out.numel() / count * (dtype == PWOPS_FLOAT32 ? 4 : 2);
  if (cache.is_cpu()) {
    pwops_gather_blocks(F::read(input), ids, F::write(out), count, block_bytes);
  } else {
    const typename F::Device device(cache);
    check_launch("gather_blocks", pwops_device_gather_blocks(device.stream, F::read(input), ids,
                                                             F::write(out), count, block_bytes));
  }
  return out;
}

}  // namespace pwops
