#include <store_c.h>

#include "module.h"

#ifndef YLT_ENABLE_IBV
#error "the feature's flags did not arrive"
#endif

static long standard_if_created() {
  const mooncake_store_t store = mooncake_store_create();
  if (!store) return 0;
  mooncake_store_destroy(store);
  return __cplusplus;
}

PROBE_MODULE(mooncake_store, standard_if_created())
