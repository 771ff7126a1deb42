"""The program where WebGPU is absent or fails."""

import os
import re
import subprocess

import pytest
from ai00_client import NO_GPU

GENERATE = ("generate", "-m", "demo", "-p", "A", "-n", 2)
REQUEST = {"prompt": "A computer is", "max_tokens": 3, "temperature": 0}


def loading_from(folder):
    return {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"}


@pytest.fixture(scope="module", autouse=True)
def _adapter(binary):
    if b"\nwebgpu:0" not in subprocess.run([binary, "devices"], capture_output=True).stdout:
        required = "webgpu" in os.environ.get("GODWIT_REQUIRE_DEVICE", "")
        (pytest.fail if required else pytest.skip)("there is no WebGPU adapter")


@pytest.fixture
def faulty(binary, tmp_path):
    """The environment in which tests/backend/faulty_vulkan.cpp is the Vulkan loader."""
    folder = binary.parent / "tests/faulty_vulkan"
    if not folder.is_dir():
        pytest.skip(f"needs {folder}")
    return loading_from(folder) | {"FAULT_FOLDER": str(tmp_path)}


def test_an_adapter_is_listed_with_its_back_end_and_kind(godwit):
    result = godwit("devices")
    row = re.search(rb"^webgpu:0 +(Vulkan|Metal|Dx12) +(\w+) GPU .*", result.stdout, re.MULTILINE)
    assert row, result.stdout
    assert row[2] != b"software" or b"(auto)" not in row[0]
    assert b"error" not in result.stderr


@pytest.mark.parametrize("missing", ["driver", "loader"])
def test_without_vulkan_only_the_device_is_gone(godwit, tmp_path, missing):
    (tmp_path / "libvulkan.so.1").touch()
    env = NO_GPU if missing == "driver" else loading_from(tmp_path)
    assert b"No webgpu: there is no Vulkan" in godwit("devices", env=env).stderr
    assert b"libvulkan1" in godwit(*GENERATE, "--device", "webgpu", env=env, status=1).stderr
    assert godwit(*GENERATE, env=env).stdout


def test_exhausted_memory_is_an_error(godwit, faulty):
    def complaint(most):
        env = faulty | {"FAULT_BYTES": str(most)}
        return godwit("bench", "--shape", "0.1b", "--device", "webgpu", env=env, status=1).stderr

    assert b"has too little memory to be opened" in complaint(1)
    # On a real GPU, wgpu's own first block is larger than the 100 MB of this model's head.
    software = re.search(rb"^webgpu:0 .* software GPU", godwit("devices").stdout, re.MULTILINE)
    task = b"allocate 10" if software else b"be opened"
    assert b"has too little memory to " + task in complaint(90_000_000)


@pytest.mark.parametrize("call", ["submit", "poll"])
def test_a_lost_device_fails_requests_but_not_the_server(serve, faulty, tmp_path, call):
    server = serve("-m", "demo", "--device", "webgpu", "--max-batch", 2, env=faulty)
    assert server.post("/v1/completions", REQUEST).json()["choices"][0]["text"] == " a "
    (tmp_path / call).touch()
    for prompt in ("The running one", "A later one"):
        reply = server.post("/v1/completions", REQUEST | {"prompt": prompt})
        assert reply.status == 500
        assert "was lost" in reply.json()["error"]["message"]
