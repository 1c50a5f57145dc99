// The ops for Paddle, in its dynamic mode.
#include <paddle/common/enforce.h>
#include <paddle/extension.h>
#ifdef PADDLE_WITH_XPU
#include <paddle/phi/backends/xpu/xpu_context.h>
#endif

#include "ops.h"

namespace {

using paddle::Tensor;
using pwops::Element;

struct Paddle {
  using Tensor = paddle::Tensor;

  // The tensor's device must be the current one, as `paddle.set_device` makes it.
  struct Device {
    explicit Device(const Tensor& x) {
#if defined(PADDLE_WITH_CUDA) || defined(PADDLE_WITH_HIP)
      pwops::require(x.is_gpu(), "tensors must be on the CPU or a GPU");
      stream = x.stream();
#elif defined(PADDLE_WITH_XPU)
      pwops::require(x.is_xpu(), "tensors must be on the CPU or an XPU");
      const auto* context = paddle::experimental::DeviceContextPool::Instance().Get(x.place());
      stream = static_cast<const phi::XPUContext*>(context)->stream();
#else
      throw std::invalid_argument("these ops were built against a CPU build of Paddle");
#endif
    }
    void* stream = nullptr;
  };

  static Element element(const Tensor& x) {
    if (x.dtype() == paddle::DataType::FLOAT32) return Element::kFloat32;
    if (x.dtype() == paddle::DataType::BFLOAT16) return Element::kBFloat16;
    return x.dtype() == paddle::DataType::INT64 ? Element::kInt64 : Element::kOther;
  }
  static pwops::Shape shape(const Tensor& x) { return x.shape(); }
  static bool together(const Tensor& x, const Tensor& y) { return x.place() == y.place(); }
  static Tensor empty(const Tensor& like, const pwops::Shape& shape) {
    return paddle::empty(shape, like.dtype(), like.place());
  }
  // Paddle hands a custom op contiguous copies of its inputs.
  static Tensor contiguous(const Tensor& x) { return x; }
  static Tensor to_host(const Tensor& x) { return x.copy_to(phi::CPUPlace(), /*blocking=*/true); }
  static const void* read(const Tensor& x) { return x.data(); }
  static void* write(Tensor& x) { return x.data(); }
};

// Paddle ends the process on any exception that is not one of its own.
template <typename Op, typename... Arguments>
std::vector<Tensor> run(Op op, const Arguments&... arguments) {
  try {
    return {op(arguments...)};
  } catch (const std::invalid_argument& error) {
    PADDLE_THROW(common::errors::InvalidArgument("%s", error.what()));
  } catch (const std::out_of_range& error) {
    PADDLE_THROW(common::errors::OutOfRange("%s", error.what()));
  } catch (const std::runtime_error& error) {
    PADDLE_THROW(common::errors::PreconditionNotMet("%s", error.what()));
  }
}

std::vector<Tensor> rms_norm(const Tensor& x, const Tensor& weight, float eps) {
  return run(pwops::rms_norm<Paddle>, x, weight, eps);
}

std::vector<Tensor> silu_and_mul(const Tensor& x) { return run(pwops::silu_and_mul<Paddle>, x); }

std::vector<Tensor> gather_blocks(const Tensor& cache, const Tensor& block_ids) {
  return run(pwops::gather_blocks<Paddle>, cache, block_ids);
}

}  // namespace

// Paddle has one namespace for all ops, and an rms_norm of its own.
PD_BUILD_OP(pwops_rms_norm)
    .Inputs({"x", "weight"})
    .Attrs({"eps: float"})
    .Outputs({"out"})
    .SetKernelFn(PD_KERNEL(rms_norm));

PD_BUILD_OP(pwops_silu_and_mul).Inputs({"x"}).Outputs({"out"}).SetKernelFn(PD_KERNEL(silu_and_mul));

PD_BUILD_OP(pwops_gather_blocks)
    .Inputs({"cache", "block_ids"})
    .Outputs({"out"})
    .SetKernelFn(PD_KERNEL(gather_blocks));
