#include "xpu/runtime.h"

Core stand_in_core;

const char* xpu_strerror(int) { return "no such stream"; }
