#pragma once

#include <cuda_runtime.h>

constexpr int kBlockSize = 128;

cudaError_t copy_blocks(const char* from, char* to, int blocks, cudaStream_t stream);
