"""The sitecustomize of a Python under qemu, which cannot load the tracer itself."""

import os

if preload := os.environ.pop("FARM_PRELOAD", ""):
    os.environ["LD_PRELOAD"] = preload  # for the programs that it starts
