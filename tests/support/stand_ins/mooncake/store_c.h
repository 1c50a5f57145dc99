// Stands in for the part of Mooncake's C API that a connector needs.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void* mooncake_store_t;
struct mooncake_replicate_config;

mooncake_store_t mooncake_store_create(void);
void mooncake_store_destroy(mooncake_store_t);
int mooncake_store_setup(mooncake_store_t, const char* host, const char* metadata, uint64_t segment,
                         uint64_t buffer, const char* protocol, const char* device,
                         const char* master);
int mooncake_store_put(mooncake_store_t, const char* key, const void* value, size_t size,
                       const struct mooncake_replicate_config*);
int64_t mooncake_store_get_size(mooncake_store_t, const char* key);
int64_t mooncake_store_get_into(mooncake_store_t, const char* key, void* buffer, size_t size);
int mooncake_store_register_buffer(mooncake_store_t, void* buffer, size_t size);
int mooncake_store_unregister_buffer(mooncake_store_t, void* buffer);
int mooncake_store_is_exist(mooncake_store_t, const char* key);
int mooncake_store_remove(mooncake_store_t, const char* key, int force);

#ifdef __cplusplus
}
#endif
