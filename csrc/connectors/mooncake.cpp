#include "store.h"

#include <store_c.h>

#include <stdexcept>

namespace {

struct Settings {
  const char *local_hostname, *metadata_server, *protocol, *device_name, *master;
  long long segment_size, buffer_size;
};

int64_t checked(int64_t result, const char* call) {
  if (result >= 0) return result;
  throw std::runtime_error("Mooncake: " + std::string(call) + " failed with code " +
                           std::to_string(result));
}

class Mooncake : public pwops::Store {
 public:
  explicit Mooncake(const Settings& settings) {
    if (!store_) throw std::runtime_error("Mooncake: create failed");
    checked(mooncake_store_setup(store_.get(), settings.local_hostname, settings.metadata_server,
                                 settings.segment_size, settings.buffer_size, settings.protocol,
                                 settings.device_name, settings.master),
            "setup");
  }

  void put(const char* key, std::string_view value) override {
    // The layout of the last parameter varies by release, and null asks for the defaults.
    checked(mooncake_store_put(store_.get(), key, value.data(), value.size(), nullptr), "put");
  }

  std::optional<std::string> get(const char* key) override {
    if (!exists(key)) return std::nullopt;
    std::string value(checked(mooncake_store_get_size(store_.get(), key), "get_size"), '\0');
    if (value.empty()) return value;
    checked(mooncake_store_register_buffer(store_.get(), value.data(), value.size()),
            "register_buffer");
    const int64_t size = mooncake_store_get_into(store_.get(), key, value.data(), value.size());
    checked(mooncake_store_unregister_buffer(store_.get(), value.data()), "unregister_buffer");
    value.resize(checked(size, "get_into"));
    return value;
  }

  bool exists(const char* key) override {
    return checked(mooncake_store_is_exist(store_.get(), key), "is_exist") != 0;
  }

  bool remove(const char* key) override {
    if (!exists(key)) return false;
    // Looking at a key leases it, and only a forced removal goes past a lease.
    checked(mooncake_store_remove(store_.get(), key, /*force=*/1), "remove");
    return true;
  }

 private:
  const std::unique_ptr<void, decltype(&mooncake_store_destroy)> store_{mooncake_store_create(),
                                                                        mooncake_store_destroy};
};

PyObject* open_store(PyObject*, PyObject* args) {
  Settings settings;
  if (!PyArg_ParseTuple(args, "sssssLL", &settings.local_hostname, &settings.metadata_server,
                        &settings.protocol, &settings.device_name, &settings.master,
                        &settings.segment_size, &settings.buffer_size)) {
    return nullptr;
  }
  return pwops::new_handle([&] { return std::make_unique<Mooncake>(settings); });
}

}  // namespace

PyMODINIT_FUNC PyInit__mooncake() { return pwops::store_module("_mooncake", open_store); }
