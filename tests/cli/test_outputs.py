"""What the commands that write files may replace, and which model they use without -m."""

import shutil

import pytest

CPU = ["-m", "demo", "--device", "cpu"]
WRITERS = {
    "model": ["convert", "-m", "demo", "-o"],
    "export": ["convert", "-m", "demo", "--format", "gguf", "-o"],
    "logits": ["logits", *CPU, "--tokens", "ids.json", "-o"],
    "buffers": ["inspect", *CPU, "-p", "a", "-o"],
    "state": ["generate", *CPU, "-p", "a", "-n", 1, "--save-state"],
    "state of logits": ["logits", *CPU, "--tokens", "ids.json", "-o", "logits", "--save-state"],
}


@pytest.fixture(autouse=True)
def token_list(tmp_path):
    (tmp_path / "ids.json").write_text("[1]")


@pytest.mark.parametrize("writer", WRITERS)
def test_only_the_commands_own_output_is_replaced(godwit, tmp_path, repository, trainers, writer):
    output = tmp_path / "output"
    godwit(*WRITERS["logits" if "state" in writer else "state"], "other")
    (tmp_path / "schema.json").write_text("{}")
    for precious in (
        trainers / "module.pt",
        trainers / "model.safetensors",
        repository / "tests/data/containers/v6-quantised.gguf",
        repository / "tests/data/version-1/chat.godwit",
        tmp_path / "schema.json",
        tmp_path / "other",
    ):
        shutil.copy(precious, output)
        assert b"--force" in godwit(*WRITERS[writer], output, status=1).stderr
        assert output.read_bytes() == precious.read_bytes()
    godwit(*WRITERS[writer], output, "--force")
    assert output.read_bytes() != precious.read_bytes()
    godwit(*WRITERS[writer], output)


@pytest.mark.parametrize(
    "command",
    [
        ["batch", "-i", "in.jsonl", "-o", "output"],
        ["eval", "-f", "ids.json"],
        ["convert", "-o", "output"],
        ["logits", "--tokens", "ids.json", "-o", "output"],
        ["inspect"],
    ],
)
def test_without_the_hub_the_demo_model_must_be_asked_for(godwit, tmp_path, command):
    (tmp_path / "in.jsonl").write_text('{"custom_id": "a"}')
    assert b"-m demo" in godwit(*command, status=1).stderr
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize("output", ["model.godwit", "model.st", "model.gguf"])
def test_a_converted_model_keeps_its_chat_template(godwit, tmp_path, repository, output):
    def template_of(model):
        return godwit("inspect", "-m", model).stdout.decode().split("template")[1].split()[0]

    shutil.copy(repository / "assets/demo.pth", tmp_path / "rwkv7-g1d-0.1b.pth")
    shutil.copy(repository / "assets/demo.pth", tmp_path / "rwkv-3.pth")
    godwit("convert", "-m", "rwkv7-g1d-0.1b.pth", "-o", output)
    assert template_of(output) == "g1,"
    godwit("convert", "-m", "rwkv-3.pth", "-o", output)
    assert template_of(output) == template_of("rwkv-3.pth") == "rwkv7,"
    godwit("convert", "-m", "rwkv-3.pth", "--template", "raven", "-o", output)
    assert template_of(output) == "raven,"


def test_a_folders_own_chat_template_is_read(godwit, tmp_path, repository):
    (tmp_path / "folder").mkdir()
    shutil.copy(repository / "assets/demo.pth", tmp_path / "folder/pytorch_model.bin")
    jinja = "{% for m in messages %}User: {{ m.content }}{% endfor %}Assistant: <think"
    (tmp_path / "folder/chat_template.jinja").write_text(jinja)
    result = godwit("chat", "-m", "folder", "--device", "cpu")
    assert b"template g1" in result.stderr
