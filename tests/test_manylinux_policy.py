"""The manylinux tag is the one that auditwheel gives, for every fact of its policy."""

import json
import re
import sys
from importlib.resources import files

import pytest
from native_project import CPU, Maker, empty_python, run

auditwheel = pytest.importorskip("auditwheel", reason="./dev test installs auditwheel")
POLICIES = {
    int(policy["name"].removeprefix("manylinux_2_")): policy
    for policy in json.loads((files(auditwheel) / "policy/manylinux-policy.json").read_text())
    if policy["name"] != "linux"
}
OLDEST = 17
DEFINED_BY = {
    "GLIBC": "libm.so.6",
    "GLIBCXX": "libstdc++.so.6",
    "CXXABI": "libstdc++.so.6",
    "GCC": "libgcc_s.so.1",
    "LIBATOMIC": "libatomic.so.1",
    "ZLIB": "libz.so.1",
}


@pytest.fixture
def maker(shared_farm, tmp_path):
    return Maker(shared_farm, tmp_path, empty_python(tmp_path / "like"))


def oldest(allows):
    """The N of the oldest policy that allows a thing, or None."""
    return min(
        (n for n, policy in POLICIES.items() if n >= OLDEST and allows(policy)), default=None
    )


def needing(maker, library, symbol="used", version=None, *flags):
    """A library that takes one symbol, of this version, from a stand-in for a system library."""
    (maker.folder / "versions").write_text(f"{version or ''} {{ {symbol}; }};")
    script = f"-Wl,-soname,{library},--version-script,versions"
    maker.link("system.so", f"char {symbol};", "-nostdlib", script)
    source = f"extern char {symbol}; void *use = &{symbol};"
    return maker.link("user.so", source, "-nostdlib", "system.so", *flags)


def renamed(template, old, new):
    """Changing a name in place spares hundreds of links."""
    assert len(new) <= len(old)
    return template.replace(old.encode(), new.encode().ljust(len(old), b"\0"))


def judged(maker, libraries):
    """What the audit says of each: the N of its manylinux_2_N, or None."""
    found = {}
    names = sorted(libraries)
    for start in range(0, len(names), 100):  # the report's lists have a limit
        batch = {f"pkg/{name}.so": libraries[name] for name in names[start : start + 100]}
        audit = maker.build(batch, "--no-check", recipe={"external": ["[!p]*", "pthread*"]})[
            "audit"
        ]
        lacking = re.findall(r"it needs (.*), which not every", "\n".join(audit["warnings"]))
        for binary in audit["binaries"]:
            name = binary["path"][4:-3]
            refused = name in "".join(lacking).split(", ")
            found[name] = None if refused else int(binary["glibc"].removeprefix("2."))
    return found


def test_every_symbol_version_and_library(maker):
    expected, libraries = {}, {}
    blank = "X" * 24
    for family in POLICIES[OLDEST]["symbol_versions"][CPU]:
        template = needing(maker, DEFINED_BY[family], version=blank)
        for version in POLICIES[max(POLICIES)]["symbol_versions"][CPU][family] + ["PRIVATE"]:
            name = f"{family}_{version}"
            libraries[name] = renamed(template, blank, name)
            expected[name] = oldest(
                lambda p, f=family, v=version: v in p["symbol_versions"][CPU][f]
            )
    # What glibc 2.18 added is on the blacklist of the one policy that has that version.
    expected["GLIBC_2.18"] = 24
    template = needing(maker, blank)
    for name in [*POLICIES[max(POLICIES)]["lib_whitelist"], "libcrypt.so.1"]:
        libraries[name] = renamed(template, blank, name)
        expected[name] = oldest(lambda p, name=name: name in p["lib_whitelist"])
    assert judged(maker, libraries) == expected


def test_every_blacklisted_symbol_of_zlib(maker):
    assert set(POLICIES[24]["blacklist"]) == {"libz.so.1"}
    symbols = POLICIES[OLDEST]["blacklist"]["libz.so.1"]
    blank = "X" * 24
    template = needing(maker, "libz.so.1", blank)
    expected = {s: oldest(lambda p, s=s: s not in p["blacklist"]["libz.so.1"]) for s in symbols}
    # A report has room for a few of the names that no policy allows.
    for start in range(0, len(symbols), 25):
        batch = symbols[start : start + 25]
        found = judged(maker, {symbol: renamed(template, blank, symbol) for symbol in batch})
        assert found == {symbol: expected[symbol] for symbol in batch}


@pytest.mark.parametrize(
    ("need", "tag"),
    [
        (("libz.so.1", "used", "ZLIB_1.2.12"), "manylinux_2_37"),
        (("libz.so.1", "uncompress2", "ZLIB_1.2.9"), "manylinux_2_34"),
        (("libc.so.6", "used", "GLIBC_PRIVATE"), "linux"),
        pytest.param(
            ("libc.so.6", "used", "GLIBC_2.17", "-Wl,-z,x86-64-v3"),
            "linux",
            marks=pytest.mark.skipif(CPU != "x86_64", reason="only x86_64 has levels"),
        ),
    ],
)
def test_auditwheel_itself_gives_the_tag(maker, need, tag):
    wheel = maker.build({"pkg/libx.so": needing(maker, *need)}, "--no-check")
    shown = run(sys.executable, "-m", "auditwheel", "show", wheel["path"])
    assert wheel["name"].endswith(f"-{tag}_{CPU}.whl")
    assert re.search(r'"(\w*linux\w*)"', shown)[1] == f"{tag}_{CPU}"
