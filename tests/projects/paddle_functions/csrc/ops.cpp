#include <paddle/extension.h>

#include <vector>

void Shift(paddle::Tensor& x, float amount) {
  for (int64_t i = 0; i < x.numel(); ++i) {
    x.data<float>()[i] += amount;
  }
}

std::vector<paddle::Tensor> SumAndProduct(const paddle::Tensor& a, const paddle::Tensor& b) {
  return {paddle::add(a, b), paddle::multiply(a, b)};
}

PD_BUILD_OP(shift)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"amount: float"})
    .SetInplaceMap({{"X", "Out"}})
    .SetKernelFn(PD_KERNEL(Shift));

PD_BUILD_OP(sum_and_product)
    .Inputs({"A", "B"})
    .Outputs({"Sum", "Product"})
    .SetKernelFn(PD_KERNEL(SumAndProduct));

PYBIND11_MODULE(PADDLE_EXTENSION_NAME, m) {
  m.def("answer", [] { return 42; });
}
