// A store in memory that opens no socket, and is strict about how it is called.
#include <cstring>
#include <map>
#include <string>

#include "store_c.h"

namespace {

constexpr int kInvalid = -600, kNotFound = -704;

struct Store {
  bool ready = false;
  std::map<std::string, std::string> values;
  std::map<void*, size_t> registered;
};

Store& of(mooncake_store_t store) { return *static_cast<Store*>(store); }

}  // namespace

mooncake_store_t mooncake_store_create() { return new Store; }

void mooncake_store_destroy(mooncake_store_t store) { delete &of(store); }

int mooncake_store_setup(mooncake_store_t store, const char*, const char*, uint64_t, uint64_t,
                         const char* protocol, const char*, const char* master) {
  of(store).ready = !strcmp(protocol, "tcp") && !strcmp(master, "stand-in");
  return of(store).ready ? 0 : kInvalid;
}

int mooncake_store_put(mooncake_store_t store, const char* key, const void* value, size_t size,
                       const mooncake_replicate_config* config) {
  if (!of(store).ready || config) return kInvalid;
  of(store).values.emplace(key, std::string(static_cast<const char*>(value), size));
  return 0;
}

int64_t mooncake_store_get_size(mooncake_store_t store, const char* key) {
  if (!of(store).values.count(key)) return kNotFound;
  return of(store).values[key].size();
}

int64_t mooncake_store_get_into(mooncake_store_t store, const char* key, void* buffer,
                                size_t size) {
  if (!of(store).values.count(key)) return kNotFound;
  const std::string& value = of(store).values[key];
  if (of(store).registered[buffer] < size || size < value.size()) return kInvalid;
  return value.copy(static_cast<char*>(buffer), size);
}

int mooncake_store_register_buffer(mooncake_store_t store, void* buffer, size_t size) {
  return of(store).registered.emplace(buffer, size).second ? 0 : kInvalid;
}

int mooncake_store_unregister_buffer(mooncake_store_t store, void* buffer) {
  return of(store).registered.erase(buffer) ? 0 : kInvalid;
}

int mooncake_store_is_exist(mooncake_store_t store, const char* key) {
  return of(store).values.count(key);
}

int mooncake_store_remove(mooncake_store_t store, const char* key, int) {
  return of(store).values.erase(key) ? 0 : kNotFound;
}
