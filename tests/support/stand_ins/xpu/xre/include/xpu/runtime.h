// Runs XPU kernels on the CPU, one core after another.
#pragma once

typedef void* XPUStream;

struct Core {
  int cluster, clusters, core, cores;
};

extern "C" Core stand_in_core;
extern "C" const char* xpu_strerror(int status);

// What `kernel<<<...>>>` becomes. The default stream is refused, so that using it shows.
template <typename... Parameters>
struct Launch {
  void (*kernel)(Parameters...);
  int clusters, cores;
  XPUStream stream;

  int operator()(Parameters... arguments) const {
    if (!stream) return 1;
    for (int i = 0; i < clusters * cores; ++i) {
      stand_in_core = {i / cores, clusters, i % cores, cores};
      kernel(arguments...);
    }
    return 0;
  }
};

template <typename... Parameters>
Launch<Parameters...> stand_in_launch(void (*kernel)(Parameters...), int clusters, int cores,
                                      XPUStream stream) {
  return {kernel, clusters, cores, stream};
}
