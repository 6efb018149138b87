name: torchaudio
version: 2.6.0
description: Audio operators for PyTorch, without SoX and FFmpeg
status: built and checked
# The package index has no sdist. This is the upstream archive in Debian 13's pytorch-audio.
source:
  url: http://deb.debian.org/debian/pool/main/p/pytorch-audio/pytorch-audio_2.6.0.orig.tar.gz
  sha256: 3335d8fcf58c26acf3c628d751103b59226e01c91847ce56efb2a4e7ae8351ef
patches: [decoder-bounds.patch, cuda-13.patch]
torch: 2.6.0
requires: [torch, "cmake<4", ninja]
env:
  # version.txt says 2.6.0a0.
  BUILD_VERSION: 2.6.0
  USE_CUDA: 1
  # CMake would download both.
  BUILD_SOX: 0
  USE_FFMPEG: 0
modules:
  - torchaudio.lib._torchaudio
  - torchaudio.lib.pybind11_prefixctc
