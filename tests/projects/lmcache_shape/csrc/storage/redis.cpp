#include <hiredis/hiredis.h>

#include "module.h"

static long ping_length() {
  char* command = nullptr;
  const int length = redisFormatCommand(&command, "PING");
  redisFreeCommand(command);
  return length;
}

PROBE_MODULE(redis_store, ping_length())
