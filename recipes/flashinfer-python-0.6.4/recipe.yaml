name: flashinfer-python
version: 0.6.4
description: Kernels for serving language models, compiled when first used (pure Python)
status: built
source:
  sha256: e6ab798bd1030e5ff7a3bc6952f36386c406928f60b79cf964a6db7aa7ccde75
# Its .cu files and the headers of CUTLASS are data.
kernels: false
