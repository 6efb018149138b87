name: flash-attn
version: 2.8.3
description: FlashAttention-2, exact attention for Ampere and later GPUs
status: built and checked
source:
  sha256: 1e71dd64a9e0280e0447b8a0c2541bad4bf6ac65bdeaa2f90e51a9e57de0370d
patches: [any-arch.patch]
torch: 2.11.0
# It has no pyproject.toml, and setup.py imports these.
requires: [packaging, psutil, wheel]
env:
  # Without it, setup.py downloads a ready-made wheel.
  FLASH_ATTENTION_FORCE_BUILD: TRUE
  FLASH_ATTN_CUDA_ARCHS: ${arch 80;90}
modules: [flash_attn_2_cuda]
