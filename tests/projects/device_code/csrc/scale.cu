#include "factor.h"
#include "runtime.h"

#ifndef OFFSET
#define OFFSET 0
#endif

__global__ void scale(int* x) {
  const int first = x[0];
  __syncthreads();
  x[threadIdx.x] = first * FACTOR + OFFSET;
}

extern "C" void launch(int* x, int count) { scale<<<1, count>>>(x); }
extern "C" int scaled_one() { return FACTOR + OFFSET; }
