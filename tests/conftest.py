import importlib
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def forbid_skip_in_ci(report):
    """CI installs every package and builds every part, so there a skip for want of one fails."""
    if os.environ.get("CI") == "true" and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason.startswith(("needs ", "could not import")):
            report.outcome, report.longrepr = "failed", f"CI may not skip this test: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip_in_ci((yield))


@pytest.fixture(scope="session")
def binary():
    return Path(os.environ.get("GODWIT_BINARY", ROOT / "build/godwit")).resolve()


@pytest.fixture(scope="session")
def offline():
    """Gives the environment of a run in that folder, with an empty cache and no network."""

    def environment(folder):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "GODWIT_API_KEY"))}
        own = {"HF_HOME": str(folder / "hf"), "XDG_DATA_HOME": str(folder / "data")}
        return kept | own | {"HF_HUB_OFFLINE": "1"}

    return environment


@pytest.fixture
def godwit(binary, offline, tmp_path):
    """Runs the program in an empty folder."""
    environment = offline(tmp_path)

    def run(*args, status=0, env=None, input=b"", **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        result = subprocess.run(
            [binary, *map(str, args)],
            cwd=tmp_path,
            env=environment | (env or {}),
            input=input,
            timeout=240,
            **options,
        )
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def fixtures():
    folder = Path(os.environ.get("GODWIT_FIXTURES", ROOT / "../shared/fixtures")).resolve()
    if not folder.is_dir():
        pytest.skip("needs the reference fixtures")
    return folder


@pytest.fixture
def repository():
    return ROOT


@pytest.fixture(scope="session")
def package(binary):
    """The Python package that was built beside the program, for child processes too."""
    site = binary.parent / "site"
    if not list(site.glob("godwit/_native*.so")):
        pytest.skip("needs GODWIT_PYTHON=ON")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        patch.syspath_prepend(site)
        yield importlib.import_module("godwit")
