"""Hands its compiles to ninja with the commands of torch's BuildExtension, but needs no torch."""

import os
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CUDA = os.environ["CUDA_HOME"]
RULES = f"""
rule cpp
  command = {os.environ.get("CXX", "c++")} -MMD -MF $out.d $flags -fPIC -c $in -o $out
  depfile = $out.d
  deps = gcc
rule cu
  command = {CUDA}/bin/nvcc --generate-dependencies-with-compile --dependency-output $out.d $
    $flags -c $in -o $out --compiler-options ''"'"'-fPIC'"'"'' -gencode=arch=compute_80,code=sm_80
  depfile = $out.d
  deps = gcc
"""


class Build(build_ext):
    def build_extensions(self):
        self.compiler.compile = self.compile
        super().build_extensions()

    def compile(self, sources, output_dir, **ignored):
        folder = Path(output_dir).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        objects = {Path(name).absolute(): folder / f"{name}.o" for name in sources}
        lines = ["flags = " + " ".join(f"-I{path}" for path in self.include_dirs), RULES]
        lines += [f"build {output}: {path.suffix[1:]} {path}" for path, output in objects.items()]
        (folder / "build.ninja").write_text("\n".join([*lines, ""]))
        self.spawn(["ninja", "-C", str(folder), "-j", os.environ.get("MAX_JOBS", "1")])
        return list(map(str, objects.values()))


tiny = Extension(
    "tiny", ["module.cpp", "kernel.cu"], library_dirs=[f"{CUDA}/lib64"], libraries=["cudart_static"]
)
setup(name="tiny", version="1.0", ext_modules=[tiny], cmdclass={"build_ext": Build})
