"""Builds the extension as many CUDA packages do: one compiler call after another."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def cuda_home() -> Path:
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(home)
    nvcc = shutil.which("nvcc")
    return Path(nvcc).resolve().parent.parent if nvcc else Path("/usr/local/cuda")


def gencode_flags() -> list[str]:
    flags = []
    for arch in os.environ.get("TORCH_CUDA_ARCH_LIST", "8.0").replace(";", " ").split():
        number = arch.removesuffix("+PTX").replace(".", "")
        flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if arch.endswith("+PTX"):
            flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return flags


def run(*command: str | Path) -> None:
    print(shlex.join(map(str, command)), flush=True)
    if status := subprocess.run(command, check=False).returncode:
        raise SystemExit(f"error: {command[0]} exited with status {status}")


class BuildWithNvcc(build_ext):  # type: ignore[misc]
    def build_extension(self, ext: Extension) -> None:
        cuda = cuda_home()
        cxx = shlex.split(os.environ.get("CXX", "c++"))
        compilers = {
            ".cu": [str(cuda / "bin/nvcc"), "-Xcompiler", "-fPIC", *gencode_flags()],
            ".cpp": [*cxx, "-fPIC", "-I", sysconfig.get_path("include")],
        }
        module = Path(self.get_ext_fullpath(ext.name))
        module.parent.mkdir(parents=True, exist_ok=True)
        Path(self.build_temp).mkdir(parents=True, exist_ok=True)

        objects = []
        for source in map(Path, ext.sources):
            objects.append(Path(self.build_temp, source.stem + ".o"))
            run(*compilers[source.suffix], "-O2", "-std=c++17", "-c", source, "-o", objects[-1])

        # With the static runtime, the module imports on a machine that has no CUDA at all.
        cudart = [f"-L{cuda}/lib64", f"-L{cuda}/lib", "-lcudart_static", "-ldl", "-lrt", "-pthread"]
        run(*cxx, "-shared", *objects, *cudart, "-o", module)


setup(
    ext_modules=[
        Extension(
            "farm_sample._native",
            sources=["csrc/module.cpp", "csrc/saxpy.cu", "csrc/sum.cu"],
            depends=["csrc/buffer.cuh", "csrc/kernels.h"],
        )
    ],
    cmdclass={"build_ext": BuildWithNvcc},
)
