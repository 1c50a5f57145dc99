#include "value.h"

long value(void) { return VALUE; }
