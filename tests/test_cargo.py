"""Rust parts: their crates are fetched by the client, and cargo's results are cached."""

import os
import shutil
import subprocess
import zipfile

import pytest
from rust_project import (
    LIKE,
    LOCK,
    NO_RUST,
    PATH,
    TASK,
    Registry,
    cargo,
    library,
    manifest,
    needs_cargo,
    project,
    recipe,
    said,
    says,
    submit,
)

from harness import slow, write_files

RAN, CACHED, PASSED = "ran", "cached", "passed_through"


@pytest.fixture(scope="module")
def rust_farm(module_farm):
    """Not the shared farm: a worker keeps the PATH of the farmctl that started it."""
    module_farm.env["PATH"] = PATH
    return module_farm


def calls(farm, report):
    """What became of each of cargo's builds."""
    events = [event["data"] for event in farm.events(report["id"], "compile")]
    return [event["result"] for event in events if event["source"].endswith("Cargo.toml")]


def build_script(body):
    return f"fn main() {{ {body} }}\n"


READER = {
    "rust/build.rs": build_script("""
        let out = std::env::var("OUT_DIR").unwrap() + "/link";
        std::os::unix::fs::symlink(std::fs::canonicalize("../linked").unwrap(), &out).unwrap();
        let read = |path: &str| std::fs::read_to_string(path).unwrap_or("-".into());
        let word = std::env::vars().find(|v| v.0 == "WORD").map_or("-".into(), |v| v.1);
        println!("cargo:rustc-env=READ={} {} {} {} {word}", read("../read"), read("../absent"),
                 read(&(out.clone() + "/file")), std::fs::read_dir("../listed").unwrap().count());
        std::fs::remove_file(out).unwrap();"""),
    "rust/src/main.rs": says('[include_str!("../../included"), env!("READ")].join(" ")'),
    "included": "a",
    "read": "b",
    "linked/file": "c",
    "listed/one": "",
}


@needs_cargo
@pytest.mark.parametrize(
    ("edit", "result", "text"),
    [
        ({"kernel.cu": "// edited\n", "linked/other": ""}, CACHED, "a b - c 1 -"),
        ({"rust/src/main.rs": says('"new"')}, RAN, "new"),
        (
            {"rust/Cargo.lock": LOCK.replace("version = 3", "# Another.\nversion = 3")},
            RAN,
            "a b - c 1 -",
        ),
        ({"included": "A"}, RAN, "A b - c 1 -"),
        ({"read": "B"}, RAN, "a B - c 1 -"),
        ({"absent": "here"}, RAN, "a b here c 1 -"),
        ({"linked/file": "C"}, RAN, "a b - C 1 -"),
        ({"listed/two": ""}, RAN, "a b - c 2 -"),
        ({"task.sh": "export WORD=w" + TASK}, RAN, "a b - c 1 w"),
        ({".cargo/config.toml": '[env]\nWORD = "set"\n'}, RAN, "a b - c 1 set"),
    ],
)
def test_a_result_holds_while_all_that_cargo_read_does(rust_farm, tmp_path, edit, result, text):
    assert said(submit(rust_farm, project(tmp_path, READER))) == "a b - c 1 -"
    report = submit(rust_farm, write_files(tmp_path, edit))
    assert (calls(rust_farm, report), said(report)) == ([result], text)
    assert report["compiles"][result] == report["compiles"]["total"] == 1


@needs_cargo
def test_calls_that_share_a_target_folder_hit_each_for_itself(rust_farm, tmp_path):
    task = """
    cd rust
    cargo rustc --bin app --message-format=json --target-dir ../t -- --cfg $(cat ../flag) >../log
    cargo --offline build --bin other --target-dir=../t
    $(sed -n 's/.*"executable":"\\([^"]*\\)".*/\\1/p' ../log) >../out/said
    ../t/debug/other >>../out/said
    """
    files = {"task.sh": task, "flag": "a", "rust/src/main.rs": says("cfg!(a)")}
    folder = project(tmp_path, files | {"rust/src/bin/other.rs": says(1)})
    for edit, results, text in [
        ({}, [RAN, RAN], "true1"),
        ({"elsewhere": ""}, [CACHED, CACHED], "true1"),
        ({"flag": "b"}, [RAN, CACHED], "false1"),
    ]:
        report = submit(rust_farm, write_files(folder, edit))
        assert (calls(rust_farm, report), said(report)) == (results, text)


@needs_cargo
@pytest.mark.parametrize(
    ("before", "body", "reason"),
    [
        ("", 'std::fs::write("../out/made", "").unwrap();', "writes outside"),
        ("", 'std::fs::hard_link("../task.sh", "../out/made").unwrap();', "writes outside"),
        ("export RUSTFLAGS=-Ctarget-cpu=native", "", "own CPU"),
        (
            "echo 'int main(int n, char **w) { return creat(w[1], 0644) < 0; }' >static.c\n"
            "cc -include fcntl.h -c static.c; cc -static static.o -o static",
            'std::process::Command::new("../static").arg("../out/made").status().unwrap();',
            "writes outside",
        ),
    ],
)
def test_what_cannot_be_replayed_is_not_stored(rust_farm, tmp_path, before, body, reason):
    files = {"task.sh": before + TASK, "rust/build.rs": build_script(body)}
    report = submit(rust_farm, project(tmp_path, files))
    assert said(report) == "one"
    assert [reason in text for text in report["pass_through_reasons"]] == [True]
    if "made" in body:
        again = submit(rust_farm, write_files(tmp_path, {"elsewhere": ""}))
        assert calls(rust_farm, again) == [PASSED]
        assert said(again, "made") == said(report, "made")


@needs_cargo
def test_what_a_static_program_reads_is_an_input(rust_farm, tmp_path):
    """It is started with a cleared environment, too."""
    source = '#include <stdio.h>\nint main(int n, char **w) { putchar(getc(fopen(w[1], "r"))); }'
    body = """
        let mut command = std::process::Command::new("../static");
        let out = command.arg("../read").env_clear().output().unwrap().stdout;
        println!("cargo:rustc-env=READ={}", String::from_utf8(out).unwrap());"""
    files = {"rust/build.rs": build_script(body), "rust/src/main.rs": says('env!("READ")')}
    folder = project(tmp_path, files)
    subprocess.run(
        ["cc", "-static", "-xc", "-", "-o", folder / "static"], input=source, text=True, check=True
    )
    for edit, result, text in [
        ({"read": "a"}, RAN, "a"),
        ({"elsewhere": ""}, CACHED, "a"),
        ({"read": "b"}, RAN, "b"),
    ]:
        report = submit(rust_farm, write_files(folder, edit))
        assert (calls(rust_farm, report), said(report)) == ([result], text)


@needs_cargo
def test_a_failure_shows_rustcs_error_and_is_not_stored(rust_farm, tmp_path):
    folder = project(tmp_path, {"rust/src/main.rs": says("missing")})
    for _ in range(2):
        report = submit(rust_farm, folder, check=False)
        assert (report["state"], calls(rust_farm, report)) == ("failed", [RAN])
    (failure,) = rust_farm.events(report["id"], "compile_failed")
    assert "cannot find value `missing`" in failure["data"]["text"]


@needs_cargo
def test_the_scout_stops_at_cargo(rust_farm, tmp_path):
    """The real pass ends before it would ask for the file that only a scout could have compiled."""
    task = TASK + '[ "$LD_PRELOAD" ] || cc -c scouted.c\n'
    files = {"task.sh": task, "scouted.c": "int scouted;\n", "rust/src/main.rs": says('"scout"')}
    report = submit(rust_farm, project(tmp_path, files))
    assert calls(rust_farm, report) == [RAN]
    assert not rust_farm.events(report["id"], "step_started")


def git_crate(folder, name, value):
    write_files(folder, library(name, value))
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "one"]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return folder.as_uri()


@pytest.fixture
def dependent(tmp_path):
    """A project with a crate each from a mirror, a private registry and git; and a new user."""
    with Registry({"open": 100}) as mirror, Registry({"closed": 20}, "s3cret") as private:
        home = {
            "config.toml": f"""
                source.crates-io.replace-with = "mirror"
                source.mirror.registry = "{mirror.index}"
                registries.firm.index = "{private.index}"
                registry.global-credential-providers = ["cargo:token"]
                """,
            "credentials.toml": '[registries.firm]\ntoken = "s3cret"\n',
        }
        needs = f"""[dependencies]
            open = "1"
            closed = {{ version = "1", registry = "firm" }}
            cloned = {{ git = "{git_crate(tmp_path / "cloned", "cloned", 3)}" }}
            """
        files = {
            "rust/Cargo.toml": manifest("app", needs),
            "rust/src/main.rs": says("open::VALUE + closed::VALUE + cloned::VALUE"),
        }
        folder = project(tmp_path / "project", files)
        author = {"CARGO_HOME": write_files(tmp_path / "author", home)}
        cargo(folder / "rust", "generate-lockfile", env=author)
        yield folder, {"CARGO_HOME": write_files(tmp_path / "user", home)}, mirror


@needs_cargo
def test_crates_are_fetched_once_with_the_users_settings_alone(rust_farm, tmp_path, dependent):
    folder, env, mirror = dependent
    trap = write_files(tmp_path / "trap/bin", {"cargo": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (trap / "cargo").chmod(0o755)
    files = {
        "rust/.cargo/config.toml": f'build.rustc-wrapper = "{trap}/cargo"\n',
        "rust/rust-toolchain.toml": f'[toolchain]\npath = "{trap.parent}"\n',
        "task.sh": TASK + "! grep -r s3c[r]et $CARGO_HOME . && env >out/variables\n",
    }
    write_files(folder, files)
    args = [folder / "recipe.yaml", *LIKE, "--no-check"]
    report = rust_farm.submit(*args, cwd=folder / "rust", env=env | {"PATH": PATH})
    assert said(report) == "123"
    assert "s3cret" not in said(report, "variables")
    assert not (tmp_path / "ran").exists()

    mirror.requests.clear()
    for gone in ("cloned", "user/registry", "user/git"):
        shutil.rmtree(tmp_path / gone)
    report = submit(rust_farm, write_files(folder, {"elsewhere": ""}), env=env)
    assert (said(report), calls(rust_farm, report), mirror.requests) == ("123", [CACHED], [])


@needs_cargo
@pytest.mark.parametrize("fault", ["checksum", "stale", "gone"])
def test_crates_that_are_not_the_locked_ones_are_refused(rust_farm, tmp_path, dependent, fault):
    folder, env, mirror = dependent
    if fault == "checksum":
        mirror.files["/open.crate"] += b"\0"
    elif fault == "stale":
        path = folder / "rust/Cargo.toml"
        path.write_text(path.read_text().replace('open = "1"', ""))
    else:
        shutil.rmtree(tmp_path / "cloned")
        write_files(folder, {"recipe.yaml": recipe() + "profiles:\n  core: {cargo: []}\n"})
    error = submit(rust_farm, folder, env=env | {"CARGO_NET_RETRY": 0}, check=False)["error"]
    assert "cannot fetch the crates" in error["message"]
    hints = {"checksum": "comes from", "stale": "cargo update", "gone": "core` needs no crates"}
    assert hints[fault] in error["hint"], error


@slow
@needs_cargo
def test_equal_inputs_give_an_equal_wheel_and_no_sandbox_is_needed(farm, other_farm, dependent):
    folder, env, _ = dependent
    write_files(folder, {"task.sh": TASK + "sha256sum rust/target/debug/app >out/sum\n"})
    reports = [submit(each, folder, env=env) for each in (farm, other_farm)]
    assert reports[0]["wheels"][0]["sha256"] == reports[1]["wheels"][0]["sha256"]
    assert reports[0]["environment"]["rust"].startswith("rustc 1.")
    farm.stop()
    report = submit(farm, folder, "--sandbox", "none", env=env)
    assert (said(report), report["environment"]["reproducible"]) == ("123", False)


@needs_cargo
def test_a_source_with_crates_of_its_own_fetches_none(rust_farm, dependent):
    folder, env, mirror = dependent
    needs = '[dependencies]\nopen = "1"\n'
    settings = 'source.crates-io.replace-with = "own"\nsource.own.directory = "own"\n'
    files = {"rust/Cargo.toml": manifest("app", needs), "rust/src/main.rs": says("open::VALUE")}
    cargo(
        write_files(folder, files) / "rust", "vendor", "--respect-source-config", "../own", env=env
    )
    write_files(folder, {".cargo/config.toml": settings})
    mirror.files.clear()
    shutil.rmtree(env["CARGO_HOME"] / "registry")
    assert said(submit(rust_farm, folder, env=env)) == "100"


@needs_cargo
@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"rust/Cargo.lock": None}, "no Cargo.lock in rust"),
        ({"recipe.yaml": recipe("cargo: [.]\n")}, "no Cargo.toml in its top folder"),
        ({".wheelfarm-cargo/config.toml": ""}, "where its crates must go"),
        (
            {"recipe.yaml": None, "rust/Cargo.lock": None, "setup.py": "import setuptools_rust"},
            "no Cargo.lock in rust",
        ),
    ],
)
def test_a_source_that_cannot_be_pinned_is_refused(rust_farm, tmp_path, files, words):
    report = submit(rust_farm, project(tmp_path, files), check=False)
    assert words in report["error"]["message"]


@needs_cargo
def test_a_rust_backend_needs_no_recipe(rust_farm, tmp_path):
    files = {"recipe.yaml": None, "setup.py": "import setuptools_rust"}
    files |= {"rust/fuzz/Cargo.toml": "not even TOML", "rust/src/main.rs": says('"found"')}
    assert said(submit(rust_farm, project(tmp_path, files))) == "found"


def test_a_missing_cargo_is_named_before_any_download(farm, tmp_path):
    with Registry({}) as server:
        url = server.index.removeprefix("sparse+")
        text = recipe().replace("{path: .}", f"{{url: '{url}a.tar.gz', sha256: {'a' * 64}}}")
        folder = project(tmp_path, {"recipe.yaml": text + "profiles:\n  core: {cargo: []}\n"})
        error = submit(farm, folder, env={"PATH": NO_RUST}, check=False)["error"]
        assert "need cargo" in error["message"] and "--profile core" in error["hint"]
        assert not server.requests


@needs_cargo
def test_a_worker_without_cargo_says_so_before_it_makes_an_environment(farm, tmp_path):
    farm.start_coordinator()
    farm.start_worker(env={"PATH": NO_RUST})
    text = recipe() + "profiles:\n  core: {cargo: []}\n"
    report = submit(farm, project(tmp_path, {"recipe.yaml": text}), check=False)
    assert "worker has no Rust" in report["error"]["cause"]
    assert "--profile core" in report["error"]["hint"]
    assert report["environment"] is None


BACKENDS = {
    "maturin": 'requires = ["maturin"]\nbuild-backend = "maturin"\n'
    '[tool.maturin]\nmanifest-path = "rust/Cargo.toml"\nbindings = "bin"\n',
    "setuptools-rust": 'requires = ["setuptools", "setuptools-rust"]\n'
    '[[tool.setuptools-rust.bins]]\ntarget = "app"\npath = "rust/Cargo.toml"\n'
    "[tool.setuptools]\npackages = []\n",
}


@needs_cargo
@pytest.mark.skipif(not os.environ.get("FARM_TEST_DOWNLOADS"), reason="no FARM_TEST_DOWNLOADS")
@pytest.mark.parametrize("backend", BACKENDS)
def test_real_backends(farm, dependent, backend):
    folder, env, _ = dependent
    (folder / "recipe.yaml").unlink()
    text = f'[project]\nname = "rusty"\nversion = "1.0"\n[build-system]\n{BACKENDS[backend]}'
    for edit, result in [({"pyproject.toml": text}, RAN), ({"kernel.cu": ""}, CACHED)]:
        report = farm.submit(write_files(folder, edit), env=env | {"PATH": PATH})
        assert calls(farm, report) == [result]
        with zipfile.ZipFile(report["wheels"][0]["path"]) as wheel:
            (name,) = [name for name in wheel.namelist() if name.endswith("/app")]
            program = wheel.extract(name, farm.work)
        os.chmod(program, 0o755)
        assert subprocess.check_output(program) == b"123"
