#include <stdio.h>
#include <vendor.h>

const char* kernel_chip(void);

void report(void) { printf("%s on runtime %d\n", kernel_chip(), vendor_version()); }
