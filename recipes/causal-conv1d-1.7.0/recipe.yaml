name: causal-conv1d
version: 1.7.0
description: Causal depthwise 1D convolution in CUDA, for PyTorch
status: built and checked
source:
  sha256: 3202758494eaa7b597ce1c282dfa188889506bfcb92cad3c407d26736bfcd32b
patches: [arch-list.patch]
torch: 2.11.0
# With ninja, torch compiles the four files at once.
requires: [ninja, packaging]
env:
  # Without it, setup.py downloads a ready-made wheel.
  CAUSAL_CONV1D_FORCE_BUILD: TRUE
modules: [causal_conv1d_cuda]
