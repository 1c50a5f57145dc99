#include <string.h>

#include "polywheel_ops.h"

void pwops_gather_blocks(const void* cache, const int64_t* ids, void* out, int64_t count,
                         int64_t block_bytes) {
  for (int64_t i = 0; i < count; ++i) {
    memcpy(static_cast<char*>(out) + i * block_bytes,
           static_cast<const char*>(cache) + ids[i] * block_bytes, block_bytes);
  }
}
