#pragma once

#include <string.h>

inline void GM2LM(const void* source, void* local, int bytes) { memcpy(local, source, bytes); }
inline void LM2GM(const void* local, void* target, int bytes) { memcpy(target, local, bytes); }
