"""A backup holds tokens that were revoked after it, so restoring it admits nobody unasked."""

import json
import shutil

from raw_grpc import OK, UNAUTHENTICATED, UNAVAILABLE
from secure_farm import SecureFarm

from harness import wait_until


def test_restored_tokens_wait_for_the_admin(farm):
    secure = SecureFarm(farm)
    worker = secure.join("box")
    tokens = [secure.token("submit"), secure.token("admin")]
    folder, home = farm.root / "backup", farm.home / "coordinator"
    farm.ctl("backup", folder)
    farm.ctl("token", "revoke", tokens[1])
    secure.coordinator.kill()
    secure.coordinator.wait()
    shutil.rmtree(home)
    shutil.copytree(folder, home)
    secure.restart()
    tokens.append(secure.token("read"))

    def statuses():
        farm.info()  # once it answers, it listens on every port

        def status(token):
            with secure.connect(token) as link:
                return link.call("ListBuilds").status()

        return list(map(status, tokens))

    secure.restart()
    assert statuses() == [UNAVAILABLE, UNAVAILABLE, OK]
    assert secure.get("/simple/", tokens[1]).status == 401
    with secure.connect(worker="box") as link:
        assert link.call("GetInfo").status() == UNAVAILABLE
    assert farm.ctl("token", "list").stdout.count("suspended") == 4
    for command in ["status", "doctor"]:
        said = farm.ctl(command, check=False).stdout
        assert "suspended after a restore: 4" in said and "farmctl token confirm" in said

    farm.ctl("token", "revoke", tokens[1])
    assert len(json.loads(farm.ctl("token", "confirm", "--json").stdout)["credentials"]) == 3
    wait_until(lambda: farm.info()["workers"], "the worker to come back")
    assert worker.poll() is None
    assert "suspended" not in farm.ctl("status").stdout
    assert statuses() == [OK, UNAUTHENTICATED, OK]
    secure.restart()
    assert statuses() == [OK, UNAUTHENTICATED, OK]
