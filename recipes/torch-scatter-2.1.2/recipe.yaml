name: torch-scatter
version: 2.1.2
description: Scatter, segment and gather reductions for PyTorch
status: built and checked
source:
  sha256: 69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47
torch: 2.11.0
# setup.py imports torch, and the sdist has no pyproject.toml to say so.
requires: [torch]
env:
  # Without it, a machine with no GPU builds no kernels, and does not say so.
  FORCE_CUDA: 1
modules:
  - torch_scatter._scatter_cpu
  - torch_scatter._scatter_cuda
  - torch_scatter._segment_coo_cpu
  - torch_scatter._segment_coo_cuda
  - torch_scatter._segment_csr_cpu
  - torch_scatter._segment_csr_cuda
  - torch_scatter._version_cpu
  - torch_scatter._version_cuda
