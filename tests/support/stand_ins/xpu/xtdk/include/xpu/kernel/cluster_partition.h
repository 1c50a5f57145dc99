#pragma once

#include "xpu/runtime.h"

inline int cluster_id() { return stand_in_core.cluster; }
inline int cluster_num() { return stand_in_core.clusters; }
inline int core_id() { return stand_in_core.core; }
inline int core_num() { return stand_in_core.cores; }
