#include <torch/version.h>

#include "module.h"

PROBE_MODULE(host_ops, TORCH_VERSION_MAJOR * 10 + _GLIBCXX_USE_CXX11_ABI)
