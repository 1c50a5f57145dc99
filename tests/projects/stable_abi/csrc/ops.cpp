#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::Tensor;

Tensor doubled(Tensor x) {
  STD_TORCH_CHECK(x.scalar_type() == torch::headeronly::ScalarType::Float && x.is_contiguous(),
                  "doubled takes contiguous float32");
  Tensor result = torch::stable::empty_like(x);
  for (int64_t i = 0; i < x.numel(); ++i) {
    static_cast<float*>(result.data_ptr())[i] = 2 * static_cast<float*>(x.data_ptr())[i];
  }
  return result;
}

STABLE_TORCH_LIBRARY(steady, m) { m.def("doubled(Tensor x) -> Tensor"); }

STABLE_TORCH_LIBRARY_IMPL(steady, CPU, m) { m.impl("doubled", TORCH_BOX(&doubled)); }
