"""A build's limit on disk also holds while none of its processes runs."""

from ready_project import LIKE, project


def test_a_source_that_repeats_one_file_is_refused_before_it_is_copied(farm):
    folder = project(farm, "echo backend-started")
    for i in range(12):
        (folder / f"{i}.bin").write_bytes(bytes(1 << 20))
    report = farm.submit(folder, *LIKE, "--max-disk=10M", check=False)
    assert "input files passed its limit on disk (--max-disk" in " ".join(report["error"].values())
    assert "backend-started" not in farm.ctl("logs", report["id"]).stdout
