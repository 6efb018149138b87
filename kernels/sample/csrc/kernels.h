// What the CUDA files offer the Python module. A `const char *` result is NULL, or CUDA's error.
#pragma once

constexpr int BLOCK_SIZE = 256;

// How many blocks give each of `length` elements a thread.
int block_count(int length);

// y = a * x + y
const char *saxpy(float a, const float *x, float *y, int length);

const char *total(const float *x, int length, float *result);
