name: torchaudio
version: 2.11.0
description: Audio operators for PyTorch
status: never built
# The package index has no sdist. This is the git_version in its wheel of 2.11.0.
source:
  git: https://github.com/pytorch/audio.git
  commit: 34c52a67e8941bbd8e6adaca0eb0b9eabec11d78
torch: 2.11.0
env:
  # Without it, the version gets "a0" and the commit.
  BUILD_VERSION: 2.11.0
  USE_CUDA: 1
modules: [torchaudio.lib._torchaudio, torchaudio.lib.libtorchaudio, torchaudio.lib.torchaudio_prefixctc]
check:
  script: ../torchaudio-2.6.0/check.py
