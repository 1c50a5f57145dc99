#include <ir.h>

const char* describe(void) { return IR_NAME "; " GIVEN; }
