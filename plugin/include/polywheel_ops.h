// The kernels of polywheel-ops. They know no framework, so one build serves torch and Paddle.
//
// Arrays are contiguous and do not overlap the output. The caller has checked that every size is
// positive and that every block id is in range.
#ifndef POLYWHEEL_OPS_H_
#define POLYWHEEL_OPS_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum { PWOPS_FLOAT32, PWOPS_BFLOAT16 } pwops_dtype;

// x and out are [rows, width], and weight is [width].
void pwops_rms_norm(pwops_dtype dtype, const void* x, const void* weight, void* out, int64_t rows,
                    int64_t width, float eps);

// x is [rows, 2 * width], and out is [rows, width].
void pwops_silu_and_mul(pwops_dtype dtype, const void* x, void* out, int64_t rows, int64_t width);

// Block i of out becomes block ids[i] of cache.
void pwops_gather_blocks(const void* cache, const int64_t* ids, void* out, int64_t count,
                         int64_t block_bytes);

// The same on device memory, queued on a stream of the current device. Each returns NULL, or a
// static text that says why nothing was queued.
const char* pwops_device_rms_norm(void* stream, pwops_dtype dtype, const void* x,
                                  const void* weight, void* out, int64_t rows, int64_t width,
                                  float eps);
const char* pwops_device_silu_and_mul(void* stream, pwops_dtype dtype, const void* x, void* out,
                                      int64_t rows, int64_t width);
const char* pwops_device_gather_blocks(void* stream, const void* cache, const int64_t* ids,
                                       void* out, int64_t count, int64_t block_bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif  // POLYWHEEL_OPS_H_
