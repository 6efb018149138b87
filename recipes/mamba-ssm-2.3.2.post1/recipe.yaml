name: mamba-ssm
version: 2.3.2.post1
description: The selective scan of the Mamba state-space model, in CUDA
status: built and checked
source:
  sha256: 104cc47e9101e5401a675fa2b784f2952b9b037f3b1dd83b5ac544394e95d028
# Its pyproject.toml leaves torch out.
torch: 2.11.0
env:
  # Without it, setup.py downloads a ready-made wheel.
  MAMBA_FORCE_BUILD: TRUE
# setup.py hard-codes nine architectures.
prune: true
modules: [selective_scan_cuda]
