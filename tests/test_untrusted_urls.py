"""An untrusted build fetches only from the worker's indexes and from below an --allow-url."""

import contextlib
import types

import pytest
from package_index import PackageIndex, make_wheel
from ready_project import BACKEND, PYPROJECT, only_index, project
from secure_farm import SecureFarm

from harness import Farm, write_files


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The worker's index is `mirror`, and it allows the files of `allowed`. `other` is also the
    proxy that stands before the public index."""
    farm = Farm(tmp_path_factory.mktemp("farm"))
    with contextlib.ExitStack() as stack:
        mirror, allowed, other = (stack.enter_context(PackageIndex()) for _ in range(3))
        proxies = {"https_proxy": other.url, "HTTPS_PROXY": None, "no_proxy": "", "NO_PROXY": None}
        farm.env = farm.environment(only_index(farm, None) | proxies)
        secure = SecureFarm(farm)
        base = allowed.url.replace("simple", "files")
        secure.join("box", "--allow-url", base, env={"UV_DEFAULT_INDEX": mirror.url})
        mirror.add("tool", "1.0")
        users = {role: secure.user(secure.token(role)) for role in ["untrusted", "submit"]}
        foreign = other.add("foreign", "1.0")
        yield types.SimpleNamespace(
            farm=farm,
            mirror=mirror,
            allowed=allowed,
            other=other,
            base=base,
            foreign=foreign,
            **users,
        )
        farm.stop()


def needing(site, *requirements, task=""):
    folder = project(site.farm, task, f"project-{next(site.farm.serial)}")
    return write_files(folder, {"pyproject.toml": PYPROJECT.replace("[]", str([*requirements]))})


def submit(site, folder, *flags, env=None):
    report = site.farm.submit(folder, *flags, env=site.untrusted | (env or {}), check=False)
    assert site.other.requests == []
    return report


def assert_refused(report):
    assert "--allow-url" in report["error"]["cause"], report["error"]


def test_with_no_settings_it_uses_the_workers_mirror(site):
    report = submit(site, needing(site, "tool", task="test -d /wf/site/tool"))
    assert report["state"] == "succeeded"


def test_no_setting_names_another_place(site):
    folder, url = needing(site, "tool"), site.other.url
    for name in ["UV_DEFAULT_INDEX", "UV_INDEX", "UV_FIND_LINKS", "PIP_EXTRA_INDEX_URL"]:
        assert_refused(submit(site, folder, env={name: url}))
    assert_refused(submit(site, folder, env={"UV_INDEX": folder.as_uri()}))
    assert_refused(submit(site, folder, "--torch", "2.9.1", "--torch-index", url))
    settings = {"UV_DEFAULT_INDEX": site.mirror.url + "/", "UV_FIND_LINKS": f"{site.base}/links"}
    site.allowed.add("linked", "1.0")
    assert submit(site, needing(site, "tool", "linked"), env=settings)["state"] == "succeeded"


def test_no_requirement_names_another_place(site):
    wheel = "foreign-1.0-py3-none-any.whl"
    for url in [site.foreign, f"{site.base}/../{wheel}", f"{site.farm.work.as_uri()}/{wheel}"]:
        assert_refused(submit(site, needing(site, f"foreign @ {url}")))
    path = f"a+;/../../../../../../../..{site.farm.work}/{wheel}"
    assert "cannot use" in submit(site, needing(site, path))["error"]["message"]
    hook = f"def get_requires_for_build_wheel(settings): return ['foreign @ git+{site.other.url}']"
    assert_refused(submit(site, write_files(needing(site), {"backend.py": BACKEND + hook})))


def test_a_check_fetches_no_more_than_a_build(site):
    folder = needing(site)
    wheel = make_wheel("ready", "1.0", {"ready.py": ""}, [f"foreign @ {site.foreign}"])[1]
    (folder / "wheel.zip").write_bytes(wheel)
    assert "--allow-url" in str(submit(site, folder)["wheels"][0]["check"])


def test_the_urls_in_a_dependencys_metadata_are_checked_too(site):
    inner = site.allowed.add("inner", "1.0", requires=["tool"])
    outer = site.allowed.add("outer", "1.0", requires=[f"inner @ {inner} ; extra == 'more'"])
    folder = needing(site, f"outer[more] @ {outer}", task="cd /wf/site; ls outer inner tool")
    assert submit(site, folder)["state"] == "succeeded"

    stray = site.allowed.add("stray", "1.0", requires=[f"foreign @ {site.foreign}"])
    first = site.allowed.add("first", "1.0", requires=[f"stray @ {stray}"])
    assert_refused(submit(site, needing(site, f"first @ {first}")))

    site.mirror.add("listed", "1.0", requires=[f"foreign @ {site.foreign}"])
    assert "URL dependencies" in submit(site, needing(site, "listed"))["error"]["cause"]
    links = {"UV_FIND_LINKS": f"{site.base}/links"}
    assert "URL dependencies" in submit(site, needing(site, "stray"), env=links)["error"]["cause"]


def test_nothing_that_it_installs_serves_a_trusted_build_or_check(site):
    site.mirror.add("built", "1.0")
    site.mirror.add("checked", "1.0")
    folder = needing(site, "built")
    wheel = make_wheel("ready", "1.0", {"ready.py": "import checked"}, ["checked"])[1]
    (folder / "wheel.zip").write_bytes(wheel)
    for user in [site.untrusted, site.submit]:
        report = site.farm.submit(folder, env=user | {"UV_DEFAULT_INDEX": site.mirror.url})
        assert report["wheels"][0]["check"]["imports"] == "passed"
    for name in ["built", "checked"]:
        copies = site.farm.root.glob(f"box/driver/environments/*/site/{name}/__init__.py")
        assert len({copy.stat().st_ino for copy in copies}) == 2
