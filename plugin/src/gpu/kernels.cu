// One source for CUDA and HIP. It uses no warp intrinsics, as AMD's warps hold 32 or 64 threads.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

#include "number.h"

namespace pwops {

// A power of two, which the sum in rms_norm relies on.
constexpr int kThreads = 256;
// Each block strides over rows, so any number of them fits every vendor's grid.
constexpr int64_t kMaxBlocks = 65535;

template <typename T>
__global__ void rms_norm_kernel(const T* x, const T* weight, T* out, int64_t rows, int64_t width,
                                float eps) {
  __shared__ float sums[kThreads];
  const int thread = threadIdx.x;
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const T* source = x + row * width;
    float sum = 0;
    for (int64_t i = thread; i < width; i += kThreads) sum += load(source[i]) * load(source[i]);
    sums[thread] = sum;
    __syncthreads();
    for (int half = kThreads / 2; half > 0; half /= 2) {
      if (thread < half) sums[thread] += sums[thread + half];
      __syncthreads();
    }
    const float scale = 1 / sqrtf(sums[0] / width + eps);
    // No thread may start the next row before all have read this total.
    __syncthreads();
    for (int64_t i = thread; i < width; i += kThreads) {
      store(out[row * width + i], load(source[i]) * scale * load(weight[i]));
    }
  }
}

template <typename T>
__global__ void silu_and_mul_kernel(const T* x, T* out, int64_t rows, int64_t width) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const T* source = x + row * 2 * width;
    for (int64_t i = threadIdx.x; i < width; i += kThreads) {
      const float gate = load(source[i]);
      store(out[row * width + i], gate / (1 + expf(-gate)) * load(source[width + i]));
    }
  }
}

template <typename Word>
__global__ void gather_blocks_kernel(const Word* cache, const int64_t* ids, Word* out,
                                     int64_t count, int64_t words) {
  for (int64_t block = blockIdx.x; block < count; block += gridDim.x) {
    const Word* source = cache + ids[block] * words;
    for (int64_t i = threadIdx.x; i < words; i += kThreads) out[block * words + i] = source[i];
  }
}

template <typename... Parameters, typename... Arguments>
static const char* launch(void (*kernel)(Parameters...), void* stream, int64_t rows,
                          Arguments... arguments) {
  const auto blocks = static_cast<unsigned>(rows < kMaxBlocks ? rows : kMaxBlocks);
  const auto queue = static_cast<GPU(Stream_t)>(stream);
  kernel<<<blocks, kThreads, 0, queue>>>(static_cast<Parameters>(arguments)...);
  const auto status = GPU(GetLastError)();
  return status == GPU(Success) ? nullptr : GPU(GetErrorString)(status);
}

}  // namespace pwops

using namespace pwops;

const char* pwops_device_rms_norm(void* stream, pwops_dtype dtype, const void* x,
                                  const void* weight, void* out, int64_t rows, int64_t width,
                                  float eps) {
  return with_type(dtype, [&](auto type) {
    return launch(rms_norm_kernel<decltype(type)>, stream, rows, x, weight, out, rows, width, eps);
  });
}

const char* pwops_device_silu_and_mul(void* stream, pwops_dtype dtype, const void* x, void* out,
                                      int64_t rows, int64_t width) {
  return with_type(dtype, [&](auto type) {
    return launch(silu_and_mul_kernel<decltype(type)>, stream, rows, x, out, rows, width);
  });
}

const char* pwops_device_gather_blocks(void* stream, const void* cache, const int64_t* ids,
                                       void* out, int64_t count, int64_t block_bytes) {
  // A view can start anywhere in its storage, so the pointers count as much as the size.
  const uintptr_t offsets =
      reinterpret_cast<uintptr_t>(cache) | reinterpret_cast<uintptr_t>(out) | block_bytes;
  if (offsets % sizeof(uint4) == 0) {
    return launch(gather_blocks_kernel<uint4>, stream, count, cache, ids, out, count,
                  block_bytes / sizeof(uint4));
  }
  return launch(gather_blocks_kernel<char>, stream, count, cache, ids, out, count, block_bytes);
}
