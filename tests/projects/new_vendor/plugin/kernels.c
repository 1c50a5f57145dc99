const char* kernel_chip(void) { return CHIP; }
