import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def godwit(tmp_path):
    """Runs the program in an empty folder, with an empty cache and no network."""
    binary = Path(os.environ.get("GODWIT_BINARY", ROOT / "build/godwit")).resolve()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"}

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
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {folder}")
    return folder


@pytest.fixture
def repository():
    return ROOT
