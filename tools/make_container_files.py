"""Has each container's own library write the files in tests/data/containers.

Needs torch, numpy, safetensors, gguf and transformers, and for the .bin files a clone of rwkv.cpp.
The committed .bin files come from a transcription of its converter at be863c6, not from a clone.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file
from transformers import RwkvConfig, RwkvForCausalLM

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "data" / "containers"
RANDOM = np.random.default_rng(1)

# Where the fp16 numbers lie in a block of each type.
HALVES = {
    Type.Q8_0: [0],
    Type.Q4_0: [0],
    Type.Q4_1: [0, 2],
    Type.Q5_0: [0],
    Type.Q5_1: [0, 2],
    Type.Q2_K: [80, 82],
    Type.Q3_K: [108],
    Type.Q4_K: [0, 2],
    Type.Q5_K: [0, 2],
    Type.Q6_K: [208],
}


def noise(*shape: int) -> Any:
    """Values within 0.5 of zero that are exact in fp16."""
    return (RANDOM.integers(-128, 129, shape) / 256).astype(np.float32)


def random_blocks(kind: Type, rows: int, columns: int, scale: float) -> Any:
    """The package cannot quantise to the K types, and random bytes reach every bit."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = RANDOM.integers(0, 256, (rows * columns // values, size), dtype=np.uint8)
    for at in HALVES[kind]:
        blocks[:, at : at + 2] = (noise(len(blocks), 1) * scale).astype(np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_blocks() -> None:
    writer = gguf.GGUFWriter(FOLDER / "blocks.gguf", "none")
    expected = {}
    for kind in [*HALVES, Type.BF16, Type.F16, Type.F32]:
        if kind in HALVES:
            data = random_blocks(kind, 2, 512 if kind.name.endswith("K") else 96, 0.1)
        else:
            data = gguf.quantize(noise(2, 3, 5), kind)
        writer.add_tensor(kind.name, data, raw_dtype=kind)
        expected[kind.name] = torch.from_numpy(gguf.dequantize(data, kind).copy())
    finish(writer)
    save_file(expected, FOLDER / "blocks.safetensors")


def write_keys() -> None:
    writer = gguf.GGUFWriter(FOLDER / "keys.gguf", "none")
    writer.add_custom_alignment(64)
    for kind in ("int8", "int16", "int32", "int64", "float32", "float64"):
        getattr(writer, f"add_{kind}")(kind, -2.5 if kind.startswith("float") else -2)
    for kind in ("uint8", "uint16", "uint32", "uint64"):
        getattr(writer, f"add_{kind}")(kind, 200)
    writer.add_bool("bool", True)
    writer.add_array("numbers", [1, 2, 3])
    writer.add_array("strings", ["a", "", "bc"])
    writer.add_tensor("q4", random_blocks(Type.Q4_K, 1, 256, 0.1), raw_dtype=Type.Q4_K)
    writer.add_tensor("q8", random_blocks(Type.Q8_0, 2, 32, 0.1), raw_dtype=Type.Q8_0)
    writer.add_tensor("counting", np.arange(16, dtype=np.float32).reshape(2, 8))
    finish(writer)


def write_quantised_v6() -> None:
    """Laid out as llama.cpp's first converter did, with the five mix vectors apart."""
    width, hidden, rank, vocabulary = 32, 256, 8, 32
    writer = gguf.GGUFWriter(FOLDER / "v6-quantised.gguf", "rwkv6")
    writer.add_block_count(2)
    writer.add_wkv_head_size(16)
    writer.add_layer_norm_eps(1e-5)
    writer.add_rescale_every_n_layers(1)
    pieces = [b"\t", b"\n", b"\r", b"\\", b"'\"", b"\xe4\xb8", b"[PAD1]", b"<s>", b"a", b"ab"]
    tokens = ["<s>", *(repr(piece)[2:-1] for piece in pieces)]
    writer.add_tokenizer_model("rwkv")
    writer.add_token_list(tokens + [f"[PAD{i}]" for i in range(len(tokens), vocabulary)])

    def matrix(name: str, kind: Type, rows: int = width, columns: int = width) -> None:
        if kind.name.endswith("K"):
            data = random_blocks(kind, rows, columns, 1e-4)
        else:
            data = gguf.quantize(noise(rows, columns) / 2, kind)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", 1 + noise(width))
        writer.add_tensor(f"{name}.bias", noise(width))

    matrix("token_embd", Type.Q5_0, vocabulary)
    matrix("output", Type.Q8_0, vocabulary)
    norm("token_embd_norm")
    norm("output_norm")
    for layer, value_kind in enumerate([Type.Q6_K, Type.Q4_K]):
        block = f"blk.{layer}."
        for name in ("attn_norm", "attn_norm_2", "time_mix_ln"):
            norm(block + name)
        shapes: dict[str, tuple[int, ...]] = {
            **{f"time_mix_lerp_{name}": (1, 1, width) for name in "xwkvrg"},
            **{f"channel_mix_lerp_{name}": (1, 1, width) for name in "kr"},
            "time_mix_first": (2, 16),
            "time_mix_decay": (width,),
            "time_mix_w2": (5, width, rank),
            "time_mix_decay_w2": (width, rank),
        }
        for name, shape in shapes.items():
            writer.add_tensor(f"{block}{name}.weight", noise(*shape))
        matrix(block + "time_mix_w1", Type.Q8_0, 5 * rank)
        matrix(block + "time_mix_decay_w1", Type.BF16, rank)
        matrix(block + "time_mix_receptance", Type.Q4_0)
        matrix(block + "time_mix_key", Type.Q4_1)
        matrix(block + "time_mix_value", Type.Q5_0)
        matrix(block + "time_mix_gate", Type.Q8_0)
        matrix(block + "time_mix_output", Type.Q5_1)
        matrix(block + "channel_mix_receptance", Type.F16)
        matrix(block + "channel_mix_key", Type.Q4_0, hidden)
        matrix(block + "channel_mix_value", value_kind, width, hidden)
    finish(writer)


def write_transformers() -> None:
    config = RwkvConfig(vocab_size=24, hidden_size=16, num_hidden_layers=2, intermediate_size=32)
    model = RwkvForCausalLM(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(torch.from_numpy(noise(*parameter.shape)) * 2)
        tokens = torch.from_numpy(RANDOM.integers(0, 24, 20))
        golden = {
            "tokens": tokens.int(),
            "positions": torch.arange(20).int(),
            "logits": model(tokens[None]).logits[0],
        }
    save_file(golden, FOLDER / "transformers-golden.safetensors")

    model = model.half()
    for name in ("transformers", "transformers-bin"):
        shutil.rmtree(FOLDER / name, ignore_errors=True)
    model.save_pretrained(FOLDER / "transformers", max_shard_size="6kB")
    # transformers now leaves the older form to this function.
    config.save_pretrained(FOLDER / "transformers-bin")
    save_torch_state_dict(
        model.state_dict(),
        FOLDER / "transformers-bin",
        safe_serialization=False,
        max_shard_size="6kB",
    )


def official_model(version: str) -> dict[str, torch.Tensor]:
    """One layer with two heads of four channels."""
    vector, square, heads = (1, 1, 8), (8, 8), (2, 4)
    gated = version not in ("v4", "v5.1-nogate")
    mix = "time_maa_" if version == "v6" else "time_mix_"
    block: dict[str, tuple[int, ...]] = {
        **{f"att.{mix}{name}": vector for name in ("kvrg" if gated else "kvr")},
        **{f"ffn.{mix}{name}": vector for name in "kr"},
        **{f"att.{name}.weight": square for name in ("receptance", "key", "value", "output")},
        "ffn.receptance.weight": square,
        "ffn.key.weight": (16, 8),
        "ffn.value.weight": (8, 16),
    }
    if gated:
        block["att.gate.weight"] = square
    own: dict[str, dict[str, tuple[int, ...]]] = {
        "v4": {"time_decay": (8,), "time_first": (8,)},
        "v5.1-nogate": {"time_decay": (2,), "time_first": (2,)},
        "v5.1-gate": {"time_decay": (2,), "time_faaaa": (2,)},
        "v5.2": {"time_decay": heads, "time_faaaa": heads},
        "v6": {
            **dict.fromkeys(("time_maa_x", "time_maa_w", "time_decay"), vector),
            "time_faaaa": heads,
            "time_maa_w1": (8, 10),
            "time_maa_w2": (5, 2, 8),
            "time_decay_w1": (8, 3),
            "time_decay_w2": (3, 8),
        },
    }
    block |= {f"att.{name}": shape for name, shape in own[version].items()}
    for name in ["ln0", "ln1", "ln2"] + ([] if version == "v4" else ["att.ln_x"]):
        block |= {f"{name}.weight": (8,), f"{name}.bias": (8,)}
    shapes = {f"blocks.0.{name}": shape for name, shape in block.items()}
    shapes |= {"emb.weight": (4, 8), "ln_out.weight": (8,), "ln_out.bias": (8,)}
    shapes["head.weight"] = (4, 8)
    tensors = {name: torch.from_numpy(noise(*shape)).half() for name, shape in shapes.items()}
    if version in ("v4", "v5.2"):  # The converter's exponentials saturate on these.
        tensors["blocks.0.att.time_decay"].view(-1)[:2] = torch.tensor([-120, 100])
    return tensors


def write_rwkv_cpp(clone: Path) -> None:
    converter = clone / "python" / "convert_pytorch_to_ggml.py"
    for version in ("v4", "v5.1-nogate", "v5.1-gate", "v5.2", "v6"):
        tensors = official_model(version)
        save_file(tensors, FOLDER / f"{version}.safetensors")
        with tempfile.NamedTemporaryFile() as pth:
            torch.save(tensors, pth.name)
            output = FOLDER / f"{version}.bin"
            subprocess.run([sys.executable, converter, pth.name, output, "FP16"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rwkv-cpp", type=Path, metavar="CLONE")
    arguments = parser.parse_args()
    FOLDER.mkdir(exist_ok=True)
    write_blocks()
    write_keys()
    write_quantised_v6()
    write_transformers()
    if arguments.rwkv_cpp:
        write_rwkv_cpp(arguments.rwkv_cpp)


if __name__ == "__main__":
    main()
