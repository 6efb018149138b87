"""What crosses the wire, seen through a relay: less than the blobs, and no part of them twice."""

import random

import pytest
from native_project import Maker, empty_python, read
from ready_project import finish
from relay import Relay

from harness import slow_case, wait_until

MIB = 1 << 20
NOISE = random.Random(1).randbytes(24 * MIB)


@pytest.fixture
def relay(farm):
    """Between farmctl and the coordinator."""
    farm.start_coordinator()
    farm.start_worker()
    with Relay(farm.port) as relay:
        yield relay


@pytest.fixture
def maker(farm):
    return Maker(farm, farm.work, empty_python(farm.root / "python"))


def through(relay):
    return {"FARM_COORDINATOR": relay.address}


def test_blobs_are_compressed_and_sent_once(farm, relay, maker):
    text = "".join(f"int variable_{n} = {n};\n" for n in range(30000))
    sources = {"large.h": text * 5} | {f"small{n}.h": f"{n}{text[:100000]}" for n in range(40)}
    maker.prepare({}, "py3-none-any", sources=sources)
    farm.submit(*maker.command(), env=through(relay))
    assert 0 < len(relay.seen["up"]) < sum(map(len, sources.values())) / 5

    relay.seen["up"].clear()
    farm.submit(*maker.command("--label", "again"), env=through(relay))
    assert len(relay.seen["up"]) < 20000
    with Relay(farm.port) as second:
        farm.ctl("backup", "backup", env=through(second))
        assert 0 < len(second.seen["down"]) < sum(map(len, sources.values())) / 5


@pytest.mark.parametrize("fault", ["cut", slow_case("kill"), slow_case("kill the coordinator")])
def test_a_source_and_a_wheel_go_on_where_they_stopped(farm, relay, maker, fault):
    def across_a_fault(direction, store, *args):
        relay.at(direction, 20 * MIB, relay.flowing.clear)
        child = farm.spawn("farmctl", *args, env=through(relay))
        wait_until(lambda: not relay.flowing.is_set(), "the relay to stall")
        wait_until(
            lambda: any(path.stat().st_size >= 18 * MIB for path in store.glob("partial/*")),
            "most of the blob to arrive",
        )
        if fault == "kill":
            child.kill()
        elif fault == "kill the coordinator":
            (coordinator,) = (c for c in farm.children if c.pid == farm.daemon_pid("coordinator"))
            coordinator.kill()
            coordinator.wait()
            farm.start_coordinator(port=farm.port)
        relay.cut()
        relay.flowing.set()
        if fault == "kill":
            child = farm.spawn("farmctl", *args, env=through(relay))
        out = finish(child, 0)[0]
        assert len(NOISE) < len(relay.seen[direction]) < len(NOISE) + 4 * MIB
        assert not list(store.glob("partial/*"))
        return out.strip()

    maker.prepare({"pkg/noise": NOISE}, "py3-none-any")
    across_a_fault("up", farm.home / "coordinator/store", "submit", *maker.command("--detach"))
    farm.ctl("watch", 1)
    path = across_a_fault("down", farm.home / "client/store", "download", 1)
    assert read({"path": farm.work / path}, "noise") == NOISE
