name: sageattention
version: 2.2.0
description: 8-bit and 4-bit attention in CUDA; two wheels
status: never built
source:
  git: https://github.com/thu-ml/SageAttention.git
  commit: d1a57a546c3d395b1ffcbeecc66d81db76f3b4b5
torch: 2.11.0
requires: ["setuptools<75", "wheel<0.44", packaging]

wheels:
  sageattention:
    description: SageAttention 2, for Ampere and later GPUs
    supports: [8.0, 8.6, 8.9, 9.0, 12.0]
    arch: [8.0, 8.9, 9.0, 12.0]
    patches: [hopper-only.patch]
    # _qattn_sm89 and _qattn_sm90 are built only for the architectures that can use them.
    modules: [sageattention._qattn_sm80, sageattention._fused]
  sageattn3:
    description: SageAttention 3, for Blackwell GPUs
    subdir: sageattention3_blackwell
    supports: [10.0, 12.0, 12.1]
    arch: [10.0, 12.0]
    patches: [every-gpu.patch]
    env:
      FARM_ASSUME_GPU: 1
    trees:
      # Without it, setup.py clones the newest commit.
      sageattention3_blackwell/csrc/cutlass:
        git: https://github.com/NVIDIA/cutlass.git
        tag: v4.4.2
    modules: [fp4attn_cuda, fp4quant_cuda]
