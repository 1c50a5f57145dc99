#include "runtime.h"

#define QUOTE(runtime) #runtime
#define TEXT(runtime) QUOTE(runtime)

const char* NAME_OF(RUNTIME)(void) { return TEXT(RUNTIME); }
