#include "runtime.h"

// The number of GPUs, or the runtime's error as a negative number.
extern "C" int device_count() {
  int count = 0;
  const int status = GPU(GetDeviceCount)(&count);
  return status ? -status : count;
}
