from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="tiny",
    version="1.0",
    ext_modules=[CUDAExtension("tiny", ["module.cpp", "kernel.cu"])],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=not Path("no-ninja").exists())},
)
