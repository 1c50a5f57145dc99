// What a connector implements, and how it becomes a Python module.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// Each connector links a copy of its own, which the other must not bind to.
#pragma GCC visibility push(hidden)
namespace pwops {

// Calls come one at a time and without the GIL. A failure is an exception.
class Store {
 public:
  virtual ~Store() = default;
  virtual void put(const char* key, std::string_view value) = 0;
  virtual std::optional<std::string> get(const char* key) = 0;
  virtual bool exists(const char* key) = 0;
  virtual bool remove(const char* key) = 0;
};

// Runs `open` without the GIL, and returns the handle that the module's functions take.
PyObject* new_handle(const std::function<std::unique_ptr<Store>()>& open);

// Defines a module with `connect`, `put`, `get`, `exists` and `remove`.
PyObject* store_module(const char* name, PyCFunction connect);

}  // namespace pwops
#pragma GCC visibility pop
