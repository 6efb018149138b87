"""The includes of the C sources, against the table of folders in docs/architecture.md."""

import re

from harness import ROOT

LAYOUT = (ROOT / "docs/architecture.md").read_text().split("## Layout")[1].split("\n## ")[0]
ROW_OF = {
    folder: row
    for row, cell in enumerate(re.findall(r"^\| (`.*?) \|", LAYOUT, re.MULTILINE))
    for folder in re.findall(r"`(.*?)`", cell)
}


def folder_of(path):
    return max((folder for folder in ROW_OF if path.startswith(folder)), key=len)


def test_each_folder_includes_only_itself_and_the_rows_below():
    tops = {folder.split("/")[0] for folder in ROW_OF}
    edges = {
        (folder_of(str(path.relative_to(ROOT))), folder_of(included))
        for top in tops
        for path in (ROOT / top).rglob("*.[ch]")
        for included in re.findall(r'^#include "(\w+/.*)"', path.read_text(), re.MULTILINE)
    }
    assert ("farmctl/", "lib/base/") in edges
    assert [edge for edge in sorted(edges) if edge[0] != edge[1] and not is_downward(*edge)] == []


def is_downward(user, used):
    return ROW_OF[user] < ROW_OF[used]
