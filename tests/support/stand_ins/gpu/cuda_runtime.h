// Runs CUDA kernels on the CPU, with a real thread for each thread of a block.
#pragma once

#include <math.h>
#include <pthread.h>

#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __shared__ static

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct Index {
  unsigned x;
};
using cudaStream_t = struct Stream*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidResourceHandle };

inline thread_local Index threadIdx, blockIdx;
inline Index gridDim;
inline pthread_barrier_t block_barrier;
inline cudaError_t last_error;

inline void __syncthreads() { pthread_barrier_wait(&block_barrier); }
inline cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
inline const char* cudaGetErrorString(cudaError_t) { return "no such stream"; }

// What `kernel<<<...>>>` becomes. The default stream is refused, so that using it shows.
template <typename Kernel>
auto stand_in_launch(Kernel kernel, unsigned blocks, unsigned threads, int, cudaStream_t stream) {
  return [=](auto... arguments) {
    if (!stream) {
      last_error = cudaErrorInvalidResourceHandle;
      return;
    }
    // A small grid makes a few rows stand for more than the largest grid can hold.
    gridDim.x = blocks < 2 ? blocks : 2;
    pthread_barrier_init(&block_barrier, nullptr, threads);
    std::vector<std::jthread> pool;
    for (unsigned thread = 0; thread < threads; ++thread) {
      pool.emplace_back([=] {
        threadIdx.x = thread;
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
          kernel(arguments...);
          __syncthreads();
        }
      });
    }
  };
}
