// The device functions for Kunlunxin, where gather_blocks alone has a kernel.
#include "polywheel_ops.h"
#include "xpu/runtime.h"

namespace pwops {
__attribute__((global)) void gather_blocks_kernel(const char* cache, const long long* ids,
                                                  char* out, long long count,
                                                  long long block_bytes);
}  // namespace pwops

static const int kClusters = 8;
static const char kNoKernel[] = "this op has no XPU kernel; move the tensors to the CPU";

const char* pwops_device_rms_norm(void*, pwops_dtype, const void*, const void*, void*, int64_t,
                                  int64_t, float) {
  return kNoKernel;
}

const char* pwops_device_silu_and_mul(void*, pwops_dtype, const void*, void*, int64_t, int64_t) {
  return kNoKernel;
}

const char* pwops_device_gather_blocks(void* stream, const void* cache, const int64_t* ids,
                                       void* out, int64_t count, int64_t block_bytes) {
  const XPUStream queue = static_cast<XPUStream>(stream);
  const int status = pwops::gather_blocks_kernel<<<kClusters, 64, queue>>>(
      static_cast<const char*>(cache), reinterpret_cast<const long long*>(ids),
      static_cast<char*>(out), count, block_bytes);
  return status == 0 ? nullptr : xpu_strerror(status);
}
