#ifdef __AVX2__
long level(void) { return 3; }
#else
long level(void) { return 2; }
#endif
