// The device functions of a build that has only the host path.
#include "polywheel_ops.h"

static const char kHostOnly[] = "this build has CPU kernels only; move the tensors to the CPU";

const char* pwops_device_rms_norm(void*, pwops_dtype, const void*, const void*, void*, int64_t,
                                  int64_t, float) {
  return kHostOnly;
}

const char* pwops_device_silu_and_mul(void*, pwops_dtype, const void*, void*, int64_t, int64_t) {
  return kHostOnly;
}

const char* pwops_device_gather_blocks(void*, const void*, const int64_t*, void*, int64_t,
                                       int64_t) {
  return kHostOnly;
}
