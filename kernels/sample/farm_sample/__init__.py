"""Two CUDA kernels, and one function that needs no GPU."""

from farm_sample._native import block_count, saxpy, total

__all__ = ["block_count", "saxpy", "total"]
