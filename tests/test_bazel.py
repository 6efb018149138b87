"""Real Bazel builds a C project through the coordinator, over TLS, with no network."""

import re
import subprocess
from pathlib import Path

from peers import output, program
from secure_farm import SecureFarm

from harness import TIMEOUT, slow, write_files

pytestmark = slow
PROJECT = {
    "WORKSPACE": "",
    "BUILD": """
load(":folder.bzl", "folder")
cc_library(name = "sum", srcs = ["sum.c"], hdrs = ["sum.h"])
genrule(name = "number", outs = ["number.h"], cmd = "echo '#define N 40' > $@")
cc_binary(name = "main", srcs = ["main.c", "number.h"], deps = [":sum"])
folder(name = "pages")
genrule(name = "book", srcs = [":pages"], outs = ["book.txt"], cmd = "cat $</*/* > $@")
""",
    "folder.bzl": """
def _make(ctx):
    out = ctx.actions.declare_directory(ctx.label.name)
    script = "mkdir -p $1/a; echo one > $1/a/1; head -c 9000000 /dev/urandom > $1/a/2"
    ctx.actions.run_shell(outputs = [out], command = script, arguments = [out.path])
    return DefaultInfo(files = depset([out]))
folder = rule(_make)
""",
    "sum.h": "int sum(int a, int b);\n",
    "sum.c": "int sum(int a, int b) { return a + b; }\n",
    "main.c": '#include <stdio.h>\n#include "number.h"\n#include "sum.h"\n'
    'int main(void) { printf("%d\\n", sum(N, 2)); }\n',
}
# Bazel's own rules load these, and never call them here.
RULES_PYTHON = {
    "WORKSPACE": "",
    "python/BUILD": "",
    "python/defs.bzl": "".join(
        f"def py_{name}(**_):\n    pass\n" for name in ["binary", "library", "runtime_pair", "test"]
    ),
}


def test_it_builds_remotely_and_then_hits(farm, tmp_path):
    home = Path(program("bazel/bin/bazel")).parent.parent
    secure = SecureFarm(farm)
    secure.join("box")
    write_files(farm.work, PROJECT)
    repositories = {
        "rules_cc": "/usr/share/bazel/rules/cc",
        "bazel_skylib": "/usr/share/bazel/tools/skylib",
        "rules_python": write_files(tmp_path / "rules_python", RULES_PYTHON),
    }
    offline = ["--noenable_bzlmod", "--experimental_repository_disable_download"]
    offline += [f"--override_repository={name}={path}" for name, path in repositories.items()]
    remote = [f"--remote_executor=grpcs://localhost:{secure.port}", "--remote_cache_compression"]
    remote += [f"--tls_certificate={secure.authority}", "--remote_download_all"]
    env = {
        "PATH": f"/usr/bin:/bin:{home}/bin",
        "HOME": str(tmp_path),
        "JAVA_HOME": f"{home}/lib/jvm",
    }

    def bazel(verb, *args, token=None):
        settings = [f'"--remote_header=authorization=Bearer {token}"', *remote]
        write_files(farm.work, {".bazelrc": f"build {' '.join(settings)}\n" if token else ""})
        command = [home / "bin/bazel", "--batch", verb, *offline, *args]
        done = subprocess.run(
            command, cwd=farm.work, env=env, capture_output=True, text=True, timeout=TIMEOUT
        )
        counts = re.findall(r"INFO: \d+ process(?:es)?: (.*)\.", done.stderr)
        return done, {kind: int(n) for n, kind in re.findall(r"(\d+) ([a-z -]+)", "".join(counts))}

    token = secure.token("submit")
    done, cold = bazel("build", "//:main", "//:book", token=token)
    assert done.returncode == 0, done.stderr
    assert set(cold) == {"internal", "remote"} and cold["remote"] >= 6
    assert output(farm.work / "bazel-bin/main") == "42\n"
    book = (farm.work / "bazel-bin/book.txt").read_bytes()
    assert book.startswith(b"one\n") and len(book) == 9_000_004

    assert bazel("clean")[0].returncode == 0
    done, warm = bazel("build", "//:main", "//:book", token=token)
    assert warm == {"internal": cold["internal"], "remote cache hit": cold["remote"]}, done.stderr
    assert (farm.work / "bazel-bin/book.txt").read_bytes() == book

    (farm.work / "sum.c").write_text("int sum(int a, int b) { return a + nonsense; }\n")
    done, _ = bazel("build", "//:main", token=token)
    assert done.returncode == 1 and "nonsense" in done.stderr
    secure.farm.ctl("token", "revoke", token)
    assert "UNAUTHENTICATED" in bazel("build", "//:main", token=token)[0].stderr
