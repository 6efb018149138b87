"""setuptools' own compiler class, taught .cu files in the way that packages without torch do it."""

import os

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CUDA = os.environ["CUDA_HOME"]


class Build(build_ext):
    def build_extensions(self):
        compile_for_host = self.compiler._compile

        def compile_one(output, source, extension, flags, *rest):
            if extension != ".cu":
                return compile_for_host(output, source, extension, flags, *rest)
            nvcc = [f"{CUDA}/bin/nvcc", "-arch=sm_80", "-Xcompiler", "-fPIC"]
            return self.spawn([*nvcc, *flags, source, "-o", output])

        self.compiler.src_extensions.append(".cu")
        self.compiler._compile = compile_one
        super().build_extensions()


tiny = Extension(
    "tiny",
    ["module.cpp", "kernel.cu"],
    library_dirs=[f"{CUDA}/lib64"],
    runtime_library_dirs=[f"{CUDA}/lib64"],
    libraries=["cudart"],
)
setup(name="tiny", version="1.0", ext_modules=[tiny], cmdclass={"build_ext": Build})
