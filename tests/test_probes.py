"""The trial compiles of a configuring step run where they are called."""

import pytest

from harness import write_files


@pytest.mark.parametrize(
    ("name", "counted"),
    [("conftest.c", 0), ("conftest-12.c", 0), ("_configtest.c", 0), ("conftests.c", 1)],
)
def test_a_probe_is_known_by_its_name(shared_farm, tmp_path, name, counted):
    write_files(tmp_path, {name: "int main(void) { return 0; }\n"})
    done = shared_farm.run(["gcc", "-c", name, "-o", "trial.o"], tmp_path)
    assert done.report["compiles"]["total"] == counted
    assert (tmp_path / "trial.o").stat().st_size
