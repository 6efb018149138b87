name: mamba-ssm
version: 2.2.5
description: The selective scan of the Mamba state-space model, patched for CUDA 13 and transformers 5
status: built and checked
source:
  sha256: 5055c8e631a22bb3cfc9958828a7a57ea14deef2ab2a98dcf425a27c87dcf6a7
patches: [cuda-13.patch, transformers-5.patch]
torch: 2.11.0
env:
  # Without it, setup.py downloads a ready-made wheel.
  MAMBA_FORCE_BUILD: TRUE
# setup.py hard-codes its architectures.
prune: true
modules: [selective_scan_cuda]
check:
  script: ../mamba-ssm-2.3.2.post1/check.py
