#include <paddle/extension.h>

#include "plugin.h"

std::vector<paddle::Tensor> Twice(const paddle::Tensor& x) {
  auto y = paddle::empty_like(x);
  PD_CHECK(twice(nullptr, x.data<float>(), y.data<float>(), x.numel()) == 0, "the launch failed");
  return {y};
}

PD_BUILD_OP(fastops_twice).Inputs({"x"}).Outputs({"y"}).SetKernelFn(PD_KERNEL(Twice));
