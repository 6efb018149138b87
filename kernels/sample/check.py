"""Compares the sample's kernels with plain Python. Whole numbers keep every sum exact."""

import sys

import farm_sample

for length in (1, 255, 256, 257, 100_000):
    x = [float(i % 7) for i in range(length)]
    y = [float(i % 5) for i in range(length)]
    if farm_sample.saxpy(3, x, y) != [3 * x[i] + y[i] for i in range(length)]:
        sys.exit(f"saxpy is wrong for {length} numbers")
    if farm_sample.total(x) != sum(x):
        sys.exit(f"total is wrong for {length} numbers")
print("10 cases passed")
