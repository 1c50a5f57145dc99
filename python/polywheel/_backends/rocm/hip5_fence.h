// HIP 5's headers build __syncthreads and __threadfence on a function that ROCm 6's device
// libraries no longer hold. The strongest order serves every order that they ask for.
#include <hip/hip_runtime.h>

extern "C" __device__ inline void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order,
                                                           __memory_scope scope) {
  if (scope == __memory_scope_all_svm_devices) {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  } else if (scope == __memory_scope_device) {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
  } else {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  }
}
