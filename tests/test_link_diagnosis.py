"""A link that misses a library of the toolkit is blamed on the toolkit only if that lacks it."""

import pytest
from echo_project import PROJECT
from ready_project import LIKE, failure
from test_toolkit_paths import SOURCES, needs_usual_toolkit

from harness import needs_nvcc, write_files


@needs_nvcc
@needs_usual_toolkit
@pytest.mark.parametrize("library", ["cuda", "cudart_static"])
def test_a_build_that_clears_the_search_path_is_told_so(shared_farm, tmp_path, library):
    # A machine with a driver has a libcuda.so in the system's folders, so those are left out too.
    script = f"gcc -fPIC -c init.c; LIBRARY_PATH= ld -nostdlib -shared init.o -l{library} -o m.so"
    project = write_files(tmp_path / "project", PROJECT | SOURCES | {"ask.sh": script})
    said = failure(shared_farm, 1, "submit", project, *LIKE, "--arch", "8.0")
    assert "its linker did not look there" in said and "keep the LIBRARY_PATH" in said
