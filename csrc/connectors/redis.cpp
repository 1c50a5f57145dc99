#include "store.h"

#include <hiredis/hiredis.h>

#include <stdexcept>

namespace {

class Redis : public pwops::Store {
 public:
  Redis(const char* host, int port, long timeout_ms)
      : host_(host), port_(port), timeout_{timeout_ms / 1000, timeout_ms % 1000 * 1000} {
    connect();
  }

  void put(const char* key, std::string_view value) override {
    command("SET %s %b", key, value.data(), value.size());
  }

  std::optional<std::string> get(const char* key) override {
    const auto reply = command("GET %s", key);
    if (reply->type == REDIS_REPLY_NIL) return std::nullopt;
    return std::string(reply->str, reply->len);
  }

  bool exists(const char* key) override { return command("EXISTS %s", key)->integer != 0; }

  bool remove(const char* key) override { return command("DEL %s", key)->integer != 0; }

 private:
  using Reply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;

  void connect() {
    context_.reset(redisConnectWithTimeout(host_.c_str(), port_, timeout_));
    if (!context_) throw std::bad_alloc();
    if (context_->err || redisSetTimeout(context_.get(), timeout_) != REDIS_OK) {
      fail(context_->errstr);
    }
  }

  template <typename... Arguments>
  Reply command(const char* format, Arguments... arguments) {
    // After a failure, a late reply could pass for the answer to the next command.
    if (!context_ || context_->err) connect();
    Reply reply(static_cast<redisReply*>(redisCommand(context_.get(), format, arguments...)),
                freeReplyObject);
    if (!reply) fail(context_->errstr);
    if (reply->type == REDIS_REPLY_ERROR) fail(reply->str);
    return reply;
  }

  [[noreturn]] void fail(const char* cause) const {
    throw std::runtime_error("Redis at " + host_ + ":" + std::to_string(port_) + ": " + cause);
  }

  const std::string host_;
  const int port_;
  const timeval timeout_;
  std::unique_ptr<redisContext, decltype(&redisFree)> context_{nullptr, redisFree};
};

PyObject* open_store(PyObject*, PyObject* args) {
  const char* host;
  int port;
  long timeout_ms;
  if (!PyArg_ParseTuple(args, "sil", &host, &port, &timeout_ms)) return nullptr;
  return pwops::new_handle([&] { return std::make_unique<Redis>(host, port, timeout_ms); });
}

}  // namespace

PyMODINIT_FUNC PyInit__redis() { return pwops::store_module("_redis", open_store); }
