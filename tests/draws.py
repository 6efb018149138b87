"""A seeded random walk over command lines, variables and edits, for test_compile_draws.py.

Each draw changes the call or its files a little, or goes back to an earlier state. So most calls
meet stored results that nearly fit, which is where a cache goes wrong.
"""

import copy
import os
import random
import shlex
from dataclasses import dataclass, field

BODY = """\
#include <v.h>
#include "linked.h"
#if __has_include("opt.h")
#include "opt.h"
#else
#define OPT 0
#endif
#ifndef X
#define X 0
#endif
#ifndef S
#define S "none"
#endif
int twins = 0
#include "x/twin.h"
#include "y/twin.h"
;
const char *texts[] = {S, __FILE__};
int host(int n) { return n * V + LINKED + OPT + X; }
"""
DEVICE = """\
#if __CUDA_ARCH__ == 800
#include "device.h"
#else
#define DEVICE 1
#endif
static __device__ float twice(float x) { return x / (V + DEVICE + 1); }
__global__ void scale(float *x) { x[threadIdx.x] = twice(x[0]) * (X + OPT); }
void launch(float *x) { scale<<<1, 32>>>(x); }
"""
TAILS = [
    *["", "int more = 1;\n", "int more = 2;\n", "/* a comment */\n"],
    "int warned(void) { int unused; return 0; }\n",
    "#warning mind\n",
    "int broken = undeclared;\n",
    '#include "missing.h"\n',
    'asm(".incbin \\"data\\"");\n',
    "const char *date = __DATE__;\n",
    "#ifndef __CUDA_ARCH__\nint host_only = 3;\n#endif\n",
    '#line 7 "renamed.c"\nconst char *name = __FILE__;\n',
    '#line 1 "grammar.y"\nint parsed;\n',
]


def defines(name, absent=False):
    return [f"#define {name} {n}\n" for n in (1, 2, 3)] + [None] * 3 * absent


# Each starts with its last choice. None: no such file. "-> TARGET": a symlink.
FILES = {
    "i1/v.h": defines("V", absent=True),
    "i 2/v.h": defines("V"),
    "env/v.h": defines("V"),
    "src/opt.h": defines("OPT", absent=True),
    "src/device.h": defines("DEVICE"),
    "src/one.h": defines("LINKED"),
    "src/two.h": ["#define LINKED 7\n", "#define LINKED 8\r\n"],
    "src/linked.h": ["#define LINKED 9\n", "-> two.h", "-> one.h"],
    "src/x/twin.h": ["#pragma once\n+ 1\n"],
    "src/y/twin.h": ["-> ../x/twin.h", "#pragma once\n+ 2\n", "#pragma once\n+ 1\n"],
    "forced.h": ["int forced = 1;\n", "int forced = 2;\n"],
    "options": ["-DX=5 -O1\n", "-DX=6\r\n-Ii1\r\n", "-DX=7"],
    "data": ["one", "two"],
}
MTIMES = [1_000_000_000, 1_500_000_000]
VARIABLES = {
    "CPATH": ["env", "i1", None],
    "LC_ALL": ["C", "C.UTF-8", None],
    "SOURCE_DATE_EPOCH": ["0", "100000"],
    "UNRELATED": ["1", None],
}

# At most one of each row is on the command line.
COMMON = [
    ["-O0", "-O2", "-O3"],
    ["-g"],
    ["-DX", "-DX=2", "-D X=3", "-UX"],
    ["""'-DS="a b"'""", """'-DS="é"'"""],
    ["-Ii1", "-I i1", "-isystem i1", "-I./i1/../i1"],
    ["-include forced.h"],
    ["-MD", "-MMD", "-MD -MF q.d", "-MD -MT x -MF q.d", "-MMD -MP -MF 'out/q q.d'"],
    ["-w"],
]
HOST = [
    *COMMON,
    ["-fPIC", "-fPIE", "-fno-pic"],
    ["-Wall", "-Wall -Werror", "-Wextra -pedantic", "-fdiagnostics-color=always -Wall"],
    ["-g3", "-gdwarf-4", "-g -gsplit-dwarf", "-g -gz", "-g -ffile-prefix-map=src=there"],
    ["-march=native", "-march=x86-64-v3", "-mtune=generic"],
    ["@options", "-Wp,-DX=4", "-Wp,-MD,w.d"],
    ["-iquote env", "-idirafter env", "-imacros forced.h"],
    ["-pipe", "-pthread", "-ffunction-sections", "-fvisibility=hidden", "-fopenmp"],
    ["-fstack-usage", "-flto -frandom-seed=1", "-fsanitize=address", "-frecord-gcc-switches"],
]
CUDA = [
    *COMMON,
    [
        *["-arch=sm_80", "-arch=sm_90a", "-arch=sm_100f", "-arch=compute_80 -code=sm_80,sm_86"],
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=compute_90",
        "-gencode arch=compute_80,code=[sm_80,sm_86]",
        "-gencode arch=compute_80,code=lto_80",
    ],
    ["-G", "-lineinfo", "-lineinfo -src-in-ptx", "-Xptxas -lineinfo", "-opt-info inline"],
    ["-rdc=true", "-dlto", "-ewp"],
    ["--use_fast_math", "-fmad=false", "-maxrregcount=32", "-default-stream per-thread"],
    ["-Xptxas -v", "-Xptxas -O1", "-Xfatbin -compress-all", "-no-compress", "-res-usage"],
    ["-Xcompiler -fPIC", "-Xcompiler -Wall,-Werror", "-Xcompiler -fPIC -Xcompiler -DX"],
    ["-Werror all-warnings", "-diag-suppress 177", "-Xcudafe --display_error_number"],
    ["--threads 1", "--threads 4"],
    ["--options-file options"],
    ["-std=c++17", "-std=c++20", "--expt-relaxed-constexpr", "--extended-lambda"],
]


@dataclass
class State:
    files: dict = field(default_factory=lambda: {name: all[-1] for name, all in FILES.items()})
    mtimes: dict = field(default_factory=dict)
    tail: str = ""
    options: dict = field(default_factory=dict)  # by row
    variables: dict = field(default_factory=lambda: {"SOURCE_DATE_EPOCH": "0"})
    spelling: str = "src/"
    output: str = "a.o"


class Walk:
    def __init__(self, seed, compiler, folder):
        self.random = random.Random(seed)
        self.compiler = compiler
        self.folder = folder
        self.cuda = compiler.startswith("nvcc")
        self.source = "a.cu" if self.cuda else "a.cpp" if "++" in compiler else "a.c"
        self.rows = CUDA if self.cuda else HOST
        self.phase = self.random.choice(
            ["-c"] * 7 + (["-ptx", "-cubin", "-fatbin"] if self.cuda else ["-S"])
        )
        self.state = State()
        self.history = []
        self.on_disk = {}
        (folder / "out").mkdir()
        for _ in range(self.random.randrange(8)):
            self.change_option()

    def change_option(self):
        row = self.random.randrange(len(self.rows))
        self.state.options[row] = self.random.choice([*self.rows[row], ""])

    def change_file(self):
        name = self.random.choice(list(FILES))
        self.state.files[name] = self.random.choice(FILES[name])

    def change_mtime(self):
        name = self.random.choice(["src/x/twin.h", "src/y/twin.h", f"src/{self.source}"])
        self.state.mtimes[name] = self.random.choice(MTIMES)

    def change_source(self):
        self.state.tail = self.random.choice(TAILS)

    def change_variable(self):
        known = VARIABLES | {"NVCC_APPEND_FLAGS": ["-DX=8", "-DX=9", None]}
        name = self.random.choice(list(known))
        self.state.variables[name] = self.random.choice(known[name])

    def change_paths(self):
        self.state.spelling = self.random.choice(["src/", "./out/../src/", f"{self.folder}/src/"])
        self.state.output = self.random.choice(["a.o", "out/b c.o", f"{self.folder}/out/a.o"])

    def go_back(self):
        self.state = copy.deepcopy(self.random.choice(self.history or [self.state]))

    def draw(self):
        """Changes the folder, and returns the next command and its variables."""
        changes = [*[self.change_file] * 4, *[self.change_option] * 2, *[self.go_back] * 2]
        changes += [self.change_mtime, self.change_source, self.change_variable, self.change_paths]
        for change in self.random.choices(changes, k=self.random.choice([1, 1, 2, 3])):
            change()
        state = self.state
        self.history.append(copy.deepcopy(state))
        source = BODY + DEVICE * self.cuda + state.tail
        for name, text in (state.files | {f"src/{self.source}": source}).items():
            self.place(name, text, state.mtimes.get(name, MTIMES[0]))
        paths = shlex.join([state.spelling + self.source, "-o", state.output])
        options = " ".join(filter(None, state.options.values()))
        return f"{self.compiler} {self.phase} {options} '-Ii 2' {paths}", state.variables

    def place(self, name, text, mtime):
        """Most edits keep the inode, the size and the mtime."""
        path, before = self.folder / name, self.on_disk.get(name)
        if before == (text, mtime):
            return
        self.on_disk[name] = (text, mtime)
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None or text.startswith("-> ") or path.is_symlink():
            path.unlink(missing_ok=True)
        if text and text.startswith("-> "):
            path.symlink_to(text.removeprefix("-> "))
        elif text:
            path.write_bytes(text.encode())
            os.utime(path, (mtime, mtime))
