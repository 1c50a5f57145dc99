#include "cuda/copy.cuh"

__global__ void copy_kernel(const char* from, char* to) {
  const int i = blockIdx.x * kBlockSize + threadIdx.x;
  to[i] = from[i];
}

cudaError_t copy_blocks(const char* from, char* to, int blocks, cudaStream_t stream) {
  copy_kernel<<<blocks, kBlockSize, 0, stream>>>(from, to);
  return cudaGetLastError();
}
