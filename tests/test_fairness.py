"""No token keeps the drivers, GPUs or slots from another."""

import contextlib
import json

import pytest
from raw_grpc import INVALID, OK, Connection, unpack
from ready_project import project, state_of
from reapi_client import Client
from releases import sha256
from secure_farm import SecureFarm

from harness import wait_until

DRIVE, REVOKE, CHECK = 3, 4, 5
EMPTY = {1: sha256(b"")}
CANCELLED = {1: "cancelled", 2: "cancelled"}


class Scene:
    """A farm whose one worker does only what the test tells it to."""

    def __init__(self, farm, stack):
        self.farm, self.stack = farm, stack

    def start(self, *args, drivers, gpu=False):
        self.secure = SecureFarm(self.farm, "--lease-ms", "600000", *args)
        self.worker = self.stack.enter_context(Connection(self.farm.port))
        hello = {1: "w", 4: "x86_64", 5: 1, 6: 1 << 40, 7: 1, 8: drivers, 9: 1}
        self.orders = self.worker.call(
            "Join", hello | ({10: {1: "u", 2: "G", 3: 90}} if gpu else {})
        )
        self.orders.reply()
        self.leases = {}

    def user(self, role):
        return self.stack.enter_context(self.secure.connect(self.secure.token(role)))

    def submit(self, link, check=False):
        """The id of a new build, or of a new check."""
        spec = json.dumps({"format": 1, "name": "a", "check": True, "check_script": "pass"})
        what = {4: spec, 6: {1: "a-1-py3-none-any.whl", 2: EMPTY}} if check else {3: EMPTY, 4: "{}"}
        return unpack(link.call("Submit", {1: {1: "a", 2: "x86_64"} | what}).reply()[1])[1]

    def expect(self, kind):
        """The build that the next order is about."""
        order = unpack(self.orders.reply()[kind])
        if kind == REVOKE:
            return next(b for b, lease in self.leases.items() if unpack(lease)[2] == order[1])
        self.leases[unpack(order[1])[1]] = order[1]
        return unpack(order[1])[1]

    def finish(self, build, failure=None):
        result = {1: self.leases[build]} | ({2: failure} if failure else {})
        assert self.worker.call("Finish", result).status() == OK

    def hand_over(self, holder, heir, kind=DRIVE):
        assert self.expect(REVOKE) == holder
        self.finish(holder, CANCELLED)
        assert self.expect(kind) == heir


@pytest.fixture
def scene(farm):
    with contextlib.ExitStack() as stack:
        yield Scene(farm, stack)


def test_drivers_are_taken_back_until_the_shares_are_even(scene):
    scene.start(drivers=4)
    first, second = scene.user("submit"), scene.user("untrusted")
    many = [scene.submit(first) for _ in range(6)]
    assert [scene.expect(DRIVE) for _ in range(4)] == many[:4]
    few = [scene.submit(second) for _ in range(3)]
    scene.hand_over(many[3], few[0])
    scene.hand_over(many[2], few[1])
    for ended, started in [(few[0], few[2]), (many[0], many[4])]:
        scene.finish(ended)
        assert scene.expect(DRIVE) == started


def test_the_only_driver_goes_round_and_giving_way_is_no_loss(scene):
    scene.start("--turn", "1", drivers=1)
    builds = [scene.submit(scene.user("submit")) for _ in range(2)]
    assert scene.expect(DRIVE) == builds[0]
    for holder, heir in [builds, reversed(builds)]:
        scene.hand_over(holder, heir)
    for _ in range(2):  # a third loss would fail it
        scene.finish(builds[0], CANCELLED)
        assert scene.expect(DRIVE) == builds[1]
        scene.finish(builds[1], CANCELLED)
        assert scene.expect(DRIVE) == builds[0]
    scene.finish(builds[0])
    assert state_of(scene.farm, builds[0]) == "succeeded"


@pytest.mark.parametrize("gpu", [True, False])
def test_an_untrusted_check_gives_way_to_a_trusted_one(scene, gpu):
    scene.start(drivers=1, gpu=gpu)
    pull = scene.user("untrusted")
    hung = [scene.submit(pull, check=True) for _ in range(2)]
    assert scene.expect(CHECK) == hung[0]
    if gpu:  # which leaves the driver free
        assert scene.submit(pull) == scene.expect(DRIVE)
    wanted = scene.submit(scene.user("submit"), check=True)
    scene.hand_over(hung[0], wanted, CHECK)


def test_an_untrusted_token_has_only_so_many_builds(scene):
    scene.start("--untrusted-builds", "2", drivers=0)
    pull, main = scene.user("untrusted"), scene.user("submit")
    first = scene.submit(pull)
    assert pull.call("OpenRun").reply()
    request = {1: {1: "a", 2: "x86_64", 3: EMPTY, 4: "{}"}}
    for call in [pull.call("Submit", request), pull.call("OpenRun")]:
        assert call.status() == INVALID and "--untrusted-builds" in call.text
    assert all(scene.submit(main) for _ in range(3))
    assert pull.call("Cancel", {1: first}).status() == OK
    assert scene.submit(pull)


def test_a_real_build_gives_way_and_keeps_its_compiles(farm):
    secure = SecureFarm(farm)
    secure.join("box", "--drivers", "1")
    source = project(farm, "gcc -c a.c; echo holding; sleep 654", "hung")
    farm.ctl("submit", "--detach", source, env=secure.user(secure.token("untrusted")))
    wait_until(lambda: farm.events(1, "compile"), "the first compile")
    assert farm.submit(project(farm))["state"] == "succeeded"
    wait_until(lambda: len(farm.events(1, "compile")) == 2, "the build to start over")
    assert [event["data"]["result"] for event in farm.events(1, "compile")] == ["ran", "cached"]
    assert "gave its driver to another token" in farm.ctl("logs", 1).stdout
    farm.ctl("cancel", 1)


def test_an_untrusted_action_that_never_ends_gives_up_its_slot(farm):
    secure = SecureFarm(farm, "--lease-ms", "4000")
    secure.join("box", "--slots", "1")
    pull, main = Client(secure.port, secure.authority, secure.token("untrusted")), Client(farm.port)
    endless = pull.start(pull.action("sleep 655"))
    wait_until(lambda: farm.info()["builds"] and farm.events(1, "step_started"), "the sleep")
    assert main.get(main.run(main.action("echo done")).result.stdout_digest) == b"done\n"
    wait_until(lambda: len(farm.events(1, "step_started")) == 2, "it to run again")
    endless.cancel()
