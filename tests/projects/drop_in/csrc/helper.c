// Declared without extern "C" by its caller, so it links only if it is compiled as C++.
const char* helper(void) { return "helper"; }
