#include <stdlib.h>

int sum_kernel(const int* values, int count);

int sum_of_zeros(int count) {
  int* values = calloc(count, sizeof(int));
  int total = sum_kernel(values, count);
  free(values);
  return total;
}
