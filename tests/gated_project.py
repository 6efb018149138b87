"""A small native project whose build waits between its compiles until the test lets it go on."""

import collections
import json
import signal
from pathlib import Path

from native_project import MODULE, SUFFIX, TAGS, public_python
from ready_project import PYPROJECT, finish

from harness import TIMEOUT, Farm, send_signal, wait_until, write_files

GATE = "sleep 876"
TASK = f"""
cc -fPIC -c first.c
test $(wc -c < first.o) -gt 300000  # the scout, with its placeholder, stops here
echo holding
{GATE} || true
cc -fPIC -c second.c
cc -shared first.o second.o -o m.so
"""
BACKEND = f"""
import base64, hashlib, subprocess, zipfile

def build_wheel(folder, settings):
    subprocess.run(["sh", "-e", "task.sh"], check=True)
    info = "gated-1.0.dist-info"
    files = {{
        "m{SUFFIX}": open("m.so", "rb").read(),
        info + "/METADATA": b"Metadata-Version: 2.1\\nName: gated\\nVersion: 1.0\\n",
        info + "/WHEEL": b"Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: {TAGS}\\n",
    }}
    record = ""
    with zipfile.ZipFile(folder + "/gated-1.0-{TAGS}.whl", "w") as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{{name}},sha256={{digest}},{{len(data)}}\\n"
        wheel.writestr(info + "/RECORD", record + info + "/RECORD,,\\n")
    return "gated-1.0-{TAGS}.whl"
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "backend.py": BACKEND,
    "task.sh": TASK,
    "first.c": MODULE + "const char filler[300000] = {1};\n",
    "second.c": "int second(void) { return 2; }\n",
}


def gates(farm):
    return [pid for pid, command in farm.processes().items() if command.strip() == GATE]


def open_gates(farm):
    for pid in gates(farm):
        send_signal(pid, signal.SIGTERM)


class Gated:
    """The project, and as `wheel` the bytes that a farm without any fault makes of it."""

    def __init__(self, root):
        self.words = [write_files(root / "gated", FILES), "--like", public_python(root / "python")]
        farm = Farm(root)
        try:
            self.wheel = Path(
                self.report(farm, self.submit(farm))["wheels"][0]["path"]
            ).read_bytes()
        finally:
            farm.stop()

    def submit(self, farm, check=False, **options):
        flags = ["--json", "-v"] + ["--no-check"] * (not check)
        return farm.spawn("farmctl", "submit", *flags, *self.words, **options)

    def hold(self, farm, **options):
        """Submits, and returns farmctl once the first compile has ended."""
        child = self.submit(farm, **options)
        await_holding(farm, child)
        return child

    def report(self, farm, child, status=0):
        """Lets the build run to its end."""
        wait_until(lambda: open_gates(farm) or child.poll() is not None, "the end", TIMEOUT, 0.05)
        out, child.messages = finish(child, status)
        report = json.loads(out)
        for wheel in report["wheels"]:
            wheel["path"] = str(farm.work / wheel.get("path", ""))
        return report

    def assert_unharmed(self, farm, child):
        """It ends in the same wheel, and no finished step ran again. Returns the report."""
        report = self.report(farm, child)
        assert Path(report["wheels"][0]["path"]).read_bytes() == self.wheel
        assert_ran_once(farm, report["id"])
        return report


def await_holding(farm, child, build=1, times=1):
    def holding():
        assert child.poll() is None, child.stderr.read()
        log = gates(farm) and farm.ctl("logs", build).stdout
        return log and log.count("| holding") >= times

    wait_until(holding, "the build to reach its gate", pause=0.05)


def assert_ran_once(farm, *builds):
    """Over these builds, each of the two steps has one result, and never started after it."""
    results = collections.Counter()
    for event in (event for build in builds for event in farm.events(build)):
        data = event["data"]
        if event["type"] == "step_started":
            assert not results[data["source"]], f"{data['source']} was compiled again"
        elif event["type"] == "step_finished":
            results[data["source"]] += not data["cached"]
    assert results == {"first.c": 1, "second.c": 1}


def workers_of(farm, type, build=1):
    return [event["data"].get("worker") for event in farm.events(build, type)]
