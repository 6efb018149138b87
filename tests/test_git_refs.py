"""git+URL@REF builds what the host has now, as pip does."""

import pytest
from echo_project import User, quiet_farm
from package_index import PackageIndex


@pytest.fixture
def user(tmp_path, tmp_path_factory):
    for farm in quiet_farm(tmp_path_factory.mktemp("farm")):
        with PackageIndex() as index:
            yield User(farm, index, tmp_path)


def test_a_new_commit_or_tag_is_seen_without_refresh(user):
    project = user.project({"ask.sh": "git describe --tags --always"})
    url = f"git+file://{project}"
    for text in "first", "second":
        (project / "a.txt").write_text(text)
        commit = user.commit(project)
        for what in url, f"{url}@main":
            assert user.build(what)["answer"].strip() == commit[:7]
    user.git(project, "tag v2")
    assert user.build(f"{url}@main")["answer"] == "v2\n"
