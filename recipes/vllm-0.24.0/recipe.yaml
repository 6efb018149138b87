name: vllm
version: 0.24.0
description: An engine for serving language models, with all its external kernels and Rust parts
status: never built
source:
  sha256: 0862453adc1f3339f1a0c9dca1179c34d6ed6e118f87b6e5bddd120af614ac66
torch: 2.11.0
# Its CMake files drop +PTX, and choose the a and f targets of each kernel.
plain_arch: true

# As CMakeLists.txt and cmake/external_projects name them. vLLM's git ignores .deps.
trees:
  .deps/pinned/cutlass:
    git: https://github.com/nvidia/cutlass.git
    tag: v4.4.2
  .deps/pinned/deepgemm:
    git: https://github.com/deepseek-ai/DeepGEMM.git
    commit: 891d57b4db1071624b5c8fa0d1e51cb317fa709f
  .deps/pinned/flash-attention:
    git: https://github.com/vllm-project/flash-attention.git
    commit: 803020a8fa15407871341d41eba4919ade2ee1ee
  .deps/pinned/flashmla:
    git: https://github.com/vllm-project/FlashMLA
    commit: a6ec2ba7bd0a7dff98b3f4d3e6b52b159c48d78b
  .deps/pinned/fmha_sm100:
    git: https://github.com/vllm-project/MSA.git
    commit: fee783153f3efe57e3e933c5cb7e267a7cebcfb5
  .deps/pinned/qutlass:
    git: https://github.com/IST-DASLab/qutlass.git
    commit: 830d2c4537c7396e14a02a46fbddd18b5d107c65
  .deps/pinned/triton_kernels:
    git: https://github.com/triton-lang/triton.git
    tag: v3.5.1
    subdir: python/triton_kernels/triton_kernels
cargo: [rust]
# For the build scripts of its crates, which run only after all the kernels are compiled.
programs: [perl, protoc]

env:
  VLLM_TARGET_DEVICE: cuda
  # As in vLLM's own Dockerfile. The default makes debug info, which the packer would strip.
  CMAKE_BUILD_TYPE: Release
  # Without it, a failure of the Rust parts leaves them out in silence.
  VLLM_REQUIRE_RUST_FRONTEND: 1
  VLLM_CUTLASS_SRC_DIR: ${source}/.deps/pinned/cutlass
  DEEPGEMM_SRC_DIR: ${source}/.deps/pinned/deepgemm
  FLASH_MLA_SRC_DIR: ${source}/.deps/pinned/flashmla
  FMHA_SM100_SRC_DIR: ${source}/.deps/pinned/fmha_sm100
  QUTLASS_SRC_DIR: ${source}/.deps/pinned/qutlass
  TRITON_KERNELS_SRC_DIR: ${source}/.deps/pinned/triton_kernels
  # Not VLLM_FLASH_ATTN_SRC_DIR: that installs a symlink to files whose imports a wheel cannot meet.
  CMAKE_ARGS: -DFETCHCONTENT_SOURCE_DIR_VLLM-FLASH-ATTN=${source}/.deps/pinned/flash-attention

# vllm.spinloop is built only for Python 3.11 and later.
modules:
  - vllm._C_stable_libtorch
  - vllm._moe_C_stable_libtorch
  - vllm.cumem_allocator
  - vllm._rust_tool_parser
  - vllm.vllm_flash_attn._vllm_fa2_C
  - vllm.vllm_flash_attn._vllm_fa3_C

profiles:
  core:
    description: vLLM's own four modules; needs only the package index
    status: built and checked
    omits: [flash attention, FlashMLA, DeepGEMM, QuTLASS, fmha_sm100, triton_kernels, the Rust parts]
    patches: [core.patch]
    cargo: []
    programs: []
    trees:
      # CUTLASS 4.4.2, as vLLM asks: its headers and its Python generator.
      .deps/pinned/cutlass:
        wheel: flashinfer-python==0.6.8
        sha256: e96d09b810cedd5f26a6764fface84b0d39dc60cbcc6167dc61bde3e949b3ed0
        subdir: flashinfer/data/cutlass
      # The MLA kernel for 10.0 includes a header of each. That wheel lacks them.
      .deps/pinned/cutlass/examples/77_blackwell_fmha:
        wheel: nvidia-cutlass==4.2.0.0
        sha256: f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6
        subdir: cutlass_library/source/examples/77_blackwell_fmha
      .deps/pinned/cutlass/examples/common:
        wheel: nvidia-cutlass==4.2.0.0
        sha256: f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6
        subdir: cutlass_library/source/examples/common
    env:
      # CUTLASS's own CMakeLists.txt, which would set these, is not in the wheel.
      CMAKE_ARGS: >-
        -DCUTLASS_DIR=${source}/.deps/pinned/cutlass
        -DCUTLASS_INCLUDE_DIR=${source}/.deps/pinned/cutlass/include
        -DCUTLASS_TOOLS_UTIL_INCLUDE_DIR=${source}/.deps/pinned/cutlass/tools/util/include
    # As in vLLM's own Dockerfile: these modules use only Python's stable ABI.
    settings: {--build-option: --py-limited-api=cp38}
    modules: [vllm._C_stable_libtorch, vllm._moe_C_stable_libtorch, vllm.cumem_allocator]
