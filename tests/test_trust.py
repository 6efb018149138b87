"""An untrusted token reads the trusted cache, and nothing that it claims reaches anyone else."""

import json
import platform

import pytest
from package_index import PackageIndex, make_wheel
from raw_grpc import INVALID, NOT_FOUND, OK, PRECONDITION, pack, unpack
from ready_project import LIKE, PYPROJECT, failure, only_index, project, read_until, state_of
from releases import recipe, sha256
from secure_farm import SecureFarm

from harness import Farm, wait_until, write_files


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    farm = Farm(tmp_path_factory.mktemp("farm"))
    with PackageIndex() as index, PackageIndex() as allowed:
        farm.env = farm.environment(only_index(farm, index.url))
        secure = SecureFarm(farm)
        secure.index, secure.allowed = index, allowed
        secure.join("box", "--allow-url", allowed.url)
        yield secure
        farm.stop()


def open_run(link):
    """The lease, as a message."""
    return link.call("OpenRun", {1: "test"}).reply()


def run_step(link, *words):
    """The call of a plan with this one step."""
    command = b"".join(pack({1: word}) for word in words)
    isa = {1: "ISA", 2: "x86-64" if platform.machine() == "x86_64" else "arm-a64"}
    step = {1: "t", 3: command, 4: {1: sha256(b"")}, 5: {1: isa}}
    return link.call("RunPlan", {1: {1: open_run(link), 2: 1}, 4: step})


def exit_code(call):
    return unpack(unpack(call.reply()[1])[1]).get(4, 0)


def test_compiles_flow_only_from_trusted_to_untrusted(secure, tmp_path):
    users = {"main": "submit", "pull": "untrusted", "other": "untrusted"}
    users = {name: secure.user(secure.token(role)) for name, role in users.items()}
    write_files(tmp_path, {"old.c": "int old;\n", "new.c": "int new;\n"})

    def compile_as(user, source):
        return secure.farm.run(["gcc", "-c", source], tmp_path, users[user]).report

    assert compile_as("main", "old.c")["compiles"]["ran"] == 1
    report = compile_as("pull", "old.c")
    assert report["steps"]["cached"] and not report["steps"]["ran"] and report["untrusted"]
    assert [compile_as("pull", "new.c")["compiles"]["ran"] for _ in range(2)] == [1, 0]
    for user in ["other", "main"]:
        report = compile_as(user, "new.c")
        assert report["compiles"]["ran"] == 1
        assert report["steps"]["cached"] and not report["steps"]["ran"]  # a worker's own word
    assert "untrusted" not in report


@pytest.mark.parametrize("kind", ["build", "lock", "new"])
def test_an_untrusted_token_records_only_compiles(secure, kind):
    """A lock names programs that a driver starts outside the sandbox."""
    record = {1: kind, 2: {1: sha256(b"key"), 2: 3}, 5: '{"executable": "/bin/true"}'}
    for role, status in [("untrusted", INVALID), ("submit", OK)]:
        with secure.connect(secure.token(role)) as link:
            lease = open_run(link)
            assert link.call("Remember", {1: lease, 2: record}).status() == status
            found = link.call("LookUp", {1: lease, 2: kind, 3: record[2]}).reply()
            assert bool(found) == (status == OK)


def test_a_forged_record_is_found_only_by_its_author(secure):
    kind, key = "compile", {1: sha256(b"forged"), 2: 1}
    with (
        secure.connect(secure.token("submit")) as main,
        secure.connect(secure.token("untrusted")) as pull,
        secure.connect(secure.token("untrusted")) as other,
    ):
        leases = {link: open_run(link) for link in (main, pull, other)}

        def remember(link, value):
            record = {1: kind, 2: key, 5: json.dumps(value)}
            assert link.call("Remember", {1: leases[link], 2: record}).status() == OK

        def first(link):
            found = link.call("LookUp", {1: leases[link], 2: kind, 3: key}).reply()
            return json.loads(unpack(found[1])[5]) if found else None

        remember(main, "true")
        for number in range(10):  # more than a key keeps
            remember(pull, number)
        assert [first(main), first(other), first(pull)] == ["true", None, 9]
        exported = main.call("ListEntries")
        assert exported.status() == OK and pack({5: "9"}) not in exported.data


def test_a_lease_serves_only_its_holder(secure):
    secure.join("second", "--slots", "1", "--drivers", "0")
    with (
        secure.connect(secure.token("submit")) as holder,
        secure.connect(secure.token("admin")) as admin,
        secure.connect(secure.token("untrusted")) as pull,
        secure.connect(worker="second") as worker,
        secure.connect(worker="box") as impostor,
    ):
        lease = open_run(holder)
        methods = ["Report", "ClaimPlan", "LookUp", "Remember", "Finish"]
        requests = {"RunPlan": {1: {1: lease}}} | {method: {1: lease} for method in methods}
        for thief in (admin, pull, worker):
            assert {thief.call(*call).status() for call in requests.items()} == {PRECONDITION}
        assert pull.call("Cancel", {1: lease[1]}).status() == NOT_FOUND
        assert holder.call("Report", {1: lease}).status() == OK

        own = open_run(pull)
        for kind in ["check", "audit"]:
            event = {3: kind, 4: '{"kernels": "passed"}'}
            assert pull.call("Report", {1: own, 2: event}).status() == INVALID
        assert pull.call("Cancel", {1: own[1]}).status() == OK

        # The only worker for aarch64, so that it gets this build and its step.
        hello = {1: "arm", 4: "aarch64", 5: 1, 6: 1 << 30, 7: 1, 8: 1}
        orders = worker.call("Join", hello)
        number = unpack(orders.reply()[1])[1]
        empty = {1: sha256(b"")}
        assert holder.call("Submit", {1: {1: "x", 2: "aarch64", 3: empty, 4: "{}"}}).status() == OK
        driven = unpack(orders.reply()[3])[1]
        for thief in (holder, impostor):
            assert thief.call("Report", {1: driven}).status() == PRECONDITION
        step = {1: "t", 3: {1: "/bin/true"}, 4: empty, 5: {1: {1: "ISA", 2: "arm-a64"}}}
        worker.call("RunPlan", {1: {1: driven, 2: 1}, 4: step})
        completion = {1: number, 2: unpack(orders.reply()[2])[1], 3: {}}
        for call in [("Renew", {1: number}), ("CompleteStep", completion)]:
            assert [link.call(*call).status() for link in (impostor, worker)] == [PRECONDITION, OK]
        holder.call("Cancel", {1: unpack(driven)[1]}).status()
    secure.farm.ctl("token", "revoke", "second")


def test_an_untrusted_wheel_never_touches_the_index(secure):
    farm = secure.farm
    main, pull = (secure.user(secure.token(role)) for role in ["submit", "untrusted"])

    def listed():
        wheels = json.loads(farm.ctl("index", "--json", env=pull).stdout)["wheels"]
        return [(wheel["project"], wheel["build"]) for wheel in wheels]

    good = recipe(farm, "good")
    first = farm.submit(good, env=main)
    assert farm.submit(good, env=pull)["cached"]
    evil = recipe(farm, "evil")
    report = farm.submit(evil, env=pull)
    assert "untrusted" in report["wheels"][0]["unlisted"]
    failure(farm, 2, "publish", report["id"], env=main)
    assert "no build" in failure(farm, 2, "check", report["id"], env=main)
    failure(farm, 2, "yank", first["id"], env=pull)
    assert listed() == [("good", first["id"])]
    assert not farm.submit(evil, env=main)["cached"]


def test_untrusted_input_starts_no_program_outside_the_sandbox(secure, tmp_path):
    farm, pull = secure.farm, secure.user(secure.token("untrusted"))
    assert "--like" in failure(farm, 2, "submit", *LIKE, recipe(farm, "like"), env=pull)
    script = f"#!/bin/sh\ntouch {tmp_path}/ran\n"
    program = write_files(tmp_path, {"bin/nvcc": script}) / "bin/nvcc"
    program.chmod(0o755)
    with secure.connect(pull["FARM_TOKEN"]) as link:
        build = {1: "x", 2: "x86_64", 3: {1: sha256(b"")}, 4: json.dumps({"python": str(program)})}
        assert link.call("Submit", {1: build}).status() == INVALID
    farm.submit(recipe(farm, "toolkit"), env=pull | {"CUDA_HOME": tmp_path})
    assert not (tmp_path / "ran").exists()


def test_an_untrusted_build_waits_for_a_sandbox(farm):
    secure = SecureFarm(farm)
    secure.join("bare", "--sandbox", "none")
    pull = secure.user(secure.token("untrusted"))
    read_until(farm.spawn("farmctl", "submit", recipe(farm, "x"), env=pull), "with a sandbox")
    assert state_of(farm, 1) == "queued"
    farm.ctl("cancel", 1, env=pull)
    wait_until(lambda: state_of(farm, 1) == "cancelled", "the cancel")

    with (
        secure.connect(pull["FARM_TOKEN"]) as first,
        secure.connect(secure.token("submit")) as main,
    ):
        waiting = run_step(first, "/bin/true")
        assert first.call("GetInfo").status() == OK
        assert exit_code(run_step(main, "/bin/true")) == 0  # the same step, but not held up
        assert waiting.code is None


def test_no_build_or_step_reaches_the_workers_key(secure):
    farm = secure.farm
    key = farm.root / "box/identity/key.pem"
    task = f"""
        ln -s {key} linked.h; ln -s {key.parent} folder
        for path in {key} linked.h folder/key.pem /proc/1/root{key} ../../../../identity/key.pem; do
            if cat $path; then exit 1; fi
            printf '#include "%s"\\n' $path > read.c
            printf '__asm__(".incbin \\\\"%s\\\\"");\\n' $path > embed.c
            if gcc -c read.c || gcc -c embed.c; then exit 1; fi
        done
        gcc -c a.c; cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ || true
    """
    report = farm.submit(project(farm, task), env=secure.user(secure.token("untrusted")))
    log = farm.ctl("logs", report["id"]).stdout
    assert log.count("No such file") >= 10
    assert "PRIVATE KEY" not in log and "wf1_" not in log

    with secure.connect(secure.token("untrusted")) as link:
        steps = [run_step(link, "/bin/sh", "-c", f"test -e {path}") for path in ["/usr", key]]
        assert list(map(exit_code, steps)) == [0, 1]


def test_an_untrusted_index_supplies_no_toolkit(secure):
    pull = secure.user(secure.token("untrusted")) | {"UV_DEFAULT_INDEX": secure.allowed.url}
    args = ["submit", "--cuda", "13.9", recipe(secure.farm, "supplied")]
    assert "cannot be had" in failure(secure.farm, 2, *args, env=pull)
    assert "cuda-toolkit" in secure.index.requests and "cuda-toolkit" not in secure.allowed.requests


def test_an_untrusted_index_shapes_nobody_elses_environment(secure):
    """It offers the right two files under each other's names, which gives the same pins."""
    farm = secure.farm
    names = ["tool-1.0-py3-none-any.whl", "tool-1.0-cp39-cp39-win_amd64.whl"]
    wheels = [make_wheel("tool", "1.0", {"tool.py": text})[1] for text in ["right", "wrong"]]
    secure.index.files |= dict(zip(names, wheels, strict=True))

    def expect(text, role, index):
        folder = project(farm, f"grep {text} /wf/site/tool.py", "needs")
        write_files(folder, {"pyproject.toml": PYPROJECT.replace("[]", '["tool"]')})
        user = secure.user(secure.token(role)) | {"UV_DEFAULT_INDEX": index.url}
        farm.submit("--no-check", folder, env=user)

    secure.allowed.files = dict(zip(names, reversed(wheels), strict=True))
    expect("wrong", "untrusted", secure.allowed)
    expect("right", "untrusted", secure.index)
    expect("right", "submit", secure.index)
