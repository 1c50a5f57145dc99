long value(void) { return 7; }
