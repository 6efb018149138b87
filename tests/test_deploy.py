"""The files of deploy/ under their own kinds' linters. None of these systems is run."""

import json
import re
import shutil

from peers import output, program

from harness import ROOT, slow, write_files

pytestmark = slow
DEPLOY = ROOT / "deploy"


def example(language):
    return re.findall(rf"```yaml\n(# {language}.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)[0]


def test_the_dockerfile():
    assert not output(program("peers/bin/hadolint"), DEPLOY / "Dockerfile")


def test_the_compose_file_gives_flags_that_the_programs_take(farm):
    compose = [program("deploy/bin/docker-compose"), "--file", DEPLOY / "compose.yaml"]
    services = json.loads(output(*compose, "config", "--format=json"))["services"]
    assert len(services) == 2
    for service in services.values():
        assert farm.spawn(*service["command"], "--help").wait() == 0


def test_the_gitlab_job(tmp_path):
    write_files(tmp_path, {"example.yml": example(".gitlab-ci.yml")})
    files = [DEPLOY / "gitlab/wheelfarm.yml", tmp_path / "example.yml"]
    assert "ok" in output(
        program("peers/bin/check-jsonschema"), "--builtin-schema=gitlab-ci", *files
    )


def test_the_action(tmp_path):
    """actionlint reads an action's steps only in a workflow, so they are put into one."""
    action = DEPLOY / "github/action.yml"
    assert "ok" in output(
        program("peers/bin/check-jsonschema"), "--builtin-schema=github-actions", action
    )
    head, steps = action.read_text().split("runs:\n  using: composite\n")
    names = re.findall(r"^  ([\w-]+):$", head, re.M)
    inputs = "".join(f"      {name}: {{type: string}}\n" for name in names)
    steps = re.sub("^(?=.)", "  ", steps, flags=re.M)
    workflows = {
        "steps.yml": f"on:\n  workflow_call:\n    inputs:\n{inputs}"
        f"jobs:\n  all:\n    runs-on: ubuntu-24.04\n{steps}",
        "example.yml": re.sub(r"\S+/deploy/github@\S+", "./action", example(".github")),
    }
    write_files(tmp_path / ".github/workflows", workflows)
    shutil.copytree(action.parent, tmp_path / "action")
    output("git", "init", tmp_path)
    assert not output(program("deploy/bin/actionlint"), cwd=tmp_path)
