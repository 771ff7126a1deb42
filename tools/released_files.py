"""A random RWKV-7 with the shapes of a release, in the layouts in which releases are published."""

import ast
import importlib.resources
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import gguf
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch import Tensor

Weights = dict[str, Tensor]

VOCABULARY = 65536
HEAD_SIZE = 64
END_OF_TEXT = "<|endoftext|>"
WORLD = Path(str(importlib.resources.files("rwkv") / "rwkv_vocab_v20230424.txt"))


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    ranks: dict[str, int]  # Of the low-rank pairs w, a, v and g.


def random_weights(shape: Shape) -> Weights:
    """Scaled so that every term matters, no value nears fp16's limits, and logits spread by 2."""
    torch.manual_seed(1)
    width = shape.width
    weights: Weights = {}

    def matrix(name: str, rows: int, columns: int, deviation: float) -> None:
        weights[name] = torch.empty(rows, columns, dtype=torch.bfloat16).normal_(0, deviation)

    def vector(name: str, least: float, most: float, size: tuple[int, ...] = (1, 1, width)) -> None:
        weights[name] = torch.empty(size).uniform_(least, most).bfloat16()

    def norm(name: str) -> None:
        vector(f"{name}.weight", 0.7, 1.3, (width,))
        vector(f"{name}.bias", -0.1, 0.1, (width,))

    unit = width**-0.5
    into_stream = unit / shape.layers**0.5  # All layers together add as much as the embedding.
    matrix("emb.weight", VOCABULARY, width, 0.1)
    norm("blocks.0.ln0")
    for layer in range(shape.layers):
        block = f"blocks.{layer}"
        for name in "ln1", "ln2", "att.ln_x":
            norm(f"{block}.{name}")
        for name in *(f"att.x_{x}" for x in "rwkvag"), "ffn.x_k":
            vector(f"{block}.{name}", 0, 1)
        for x, rank in shape.ranks.items():
            matrix(f"{block}.att.{x}1", width, rank, unit)
            matrix(f"{block}.att.{x}2", rank, width, rank**-0.5)
        vector(f"{block}.att.w0", -6, 1)
        vector(f"{block}.att.a0", -1, 1)
        vector(f"{block}.att.v0", -1, 1)
        vector(f"{block}.att.k_k", 0.5, 1)
        vector(f"{block}.att.k_a", 0.5, 1)
        vector(f"{block}.att.r_k", -0.1, 0.1, (width // HEAD_SIZE, HEAD_SIZE))
        for name in "receptance", "key", "value":
            matrix(f"{block}.att.{name}.weight", width, width, unit)
        matrix(f"{block}.att.output.weight", width, width, into_stream)
        matrix(f"{block}.ffn.key.weight", 4 * width, width, unit)
        matrix(f"{block}.ffn.value.weight", width, 4 * width, into_stream / 2)
    norm("ln_out")
    matrix("head.weight", VOCABULARY, width, 2 * unit)
    return weights


def world_pieces() -> dict[int, bytes]:
    pieces = {}
    for line in WORLD.read_bytes().splitlines():
        first, *literal, _ = line.decode().split(" ")
        piece = ast.literal_eval(" ".join(literal))
        pieces[int(first)] = piece.encode() if isinstance(piece, str) else piece
    return pieces


def write_tokenizer(path: Path) -> None:
    """World as a WordPiece model over byte-level letters, with a stand-in for each unused id."""
    hidden = [byte for byte in range(256) if not (32 < byte < 127 or (byte > 160 and byte != 173))]
    letters = {byte: 256 + place for place, byte in enumerate(hidden)}
    spellings = {i: f"\ue000{i}\ue001" for i in range(VOCABULARY)} | {0: END_OF_TEXT}
    spellings |= {i: p.decode("latin-1").translate(letters) for i, p in world_pieces().items()}
    model = models.WordPiece(
        {spelling: i for i, spelling in spellings.items()},
        unk_token=END_OF_TEXT,
        continuing_subword_prefix="",
        max_input_chars_per_word=2**31 - 1,
    )
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END_OF_TEXT])
    tokenizer.save(str(path))


def write_folder(weights: Weights, shape: Shape, folder: Path) -> None:
    """As the RWKV organisation publishes it, in two shards."""
    named = {name if name == "head.weight" else f"rwkv7.{name}": x for name, x in weights.items()}
    shard_of = {
        name: f"model-{1 + 2 * place // len(named):05}-of-00002.safetensors"
        for place, name in enumerate(named)
    }
    for shard in set(shard_of.values()):
        tensors = {name: x for name, x in named.items() if shard_of[name] == shard}
        save_file(tensors, folder / shard, {"format": "pt"})
    total = sum(x.nbytes for x in named.values())
    ranks = {"w": "decay", "a": "a", "v": "v", "g": "gate"}
    documents = {
        "model.safetensors.index.json": {"metadata": {"total_size": total}, "weight_map": shard_of},
        "tokenizer_config.json": {f"{role}_token": END_OF_TEXT for role in ("eos", "pad", "unk")},
        "config.json": {
            "architectures": ["Rwkv7ForCausalLM"],
            "model_type": "rwkv7",
            "dtype": "bfloat16",
            "vocab_size": VOCABULARY,
            "hidden_size": shape.width,
            "intermediate_size": 4 * shape.width,
            "num_hidden_layers": shape.layers,
            "num_heads": shape.width // HEAD_SIZE,
            "head_dim": HEAD_SIZE,
            "norm_eps": 1e-5,
            "norm_bias": True,
            "tie_word_embeddings": False,
            **{f"{ranks[x]}_low_rank_dim": rank for x, rank in shape.ranks.items()},
            **{f"{role}_token_id": 0 for role in ("bos", "eos", "pad")},
        },
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, indent=2))
    write_tokenizer(folder / "tokenizer.json")


def gguf_tensors(weights: Weights, shape: Shape) -> Weights:
    """Under the names, and in the orientation, of llama.cpp's converter."""
    tensors = {"token_embd.weight": weights["emb.weight"], "output.weight": weights["head.weight"]}
    norms = {"token_embd_norm": "blocks.0.ln0", "output_norm": "ln_out"}
    for layer in range(shape.layers):
        old, new = f"blocks.{layer}", f"blk.{layer}"
        norms[f"{new}.attn_norm"] = f"{old}.ln1"
        norms[f"{new}.attn_norm_2"] = f"{old}.ln2"
        norms[f"{new}.time_mix_ln"] = f"{old}.att.ln_x"
        mixes = [weights[f"{old}.att.x_{x}"] for x in "rwkvag"]
        tensors[f"{new}.time_mix_lerp_fused.weight"] = torch.stack(mixes)
        tensors[f"{new}.channel_mix_lerp_k.weight"] = weights[f"{old}.ffn.x_k"].flatten()
        for name in "w0", "a0", "v0", "k_k", "k_a", "r_k":
            tensors[f"{new}.time_mix_{name}.weight"] = weights[f"{old}.att.{name}"].flatten()
        for name in (x + half for x in shape.ranks for half in "12"):
            tensors[f"{new}.time_mix_{name}.weight"] = weights[f"{old}.att.{name}"].T
        for name in "receptance", "key", "value", "output":
            tensors[f"{new}.time_mix_{name}.weight"] = weights[f"{old}.att.{name}.weight"]
        for name in "key", "value":
            tensors[f"{new}.channel_mix_{name}.weight"] = weights[f"{old}.ffn.{name}.weight"]
    for new, old in norms.items():
        tensors |= {f"{new}.{part}": weights[f"{old}.{part}"] for part in ("weight", "bias")}
    return tensors


def write_gguf(weights: Weights, shape: Shape, quantiser: Path, path: Path) -> None:
    """Q4_K_M, which `quantiser`, llama.cpp's llama-quantize, makes of an F16 file."""
    plain = path.with_suffix(".f16")
    writer = gguf.GGUFWriter(plain, "rwkv7")
    writer.add_context_length(1 << 20)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(4 * shape.width)
    writer.add_block_count(shape.layers)
    writer.add_head_count(0)
    writer.add_wkv_head_size(HEAD_SIZE)
    writer.add_layer_norm_eps(1e-5)
    writer.add_decay_lora_rank(shape.ranks["w"])
    writer.add_iclr_lora_rank(shape.ranks["a"])
    writer.add_value_residual_mix_lora_rank(shape.ranks["v"])
    writer.add_gate_lora_rank(shape.ranks["g"])

    tokens = {i: (f"[PAD{i}]", gguf.TokenType.UNUSED) for i in range(VOCABULARY)}
    tokens[0] = ("<s>", gguf.TokenType.CONTROL)
    tokens |= {i: (repr(p)[2:-1], gguf.TokenType.NORMAL) for i, p in world_pieces().items()}
    writer.add_tokenizer_model("rwkv")
    writer.add_token_list([spelling for spelling, _ in tokens.values()])
    writer.add_token_types([kind for _, kind in tokens.values()])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)

    for name, x in gguf_tensors(weights, shape).items():
        wide = x.dim() != 2 or name.endswith(("w1.weight", "w2.weight"))
        writer.add_tensor(name, (x.float() if wide else x.half()).contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    run = subprocess.run([quantiser, plain, path, "Q4_K_M"], capture_output=True, check=False)
    if run.returncode != 0:
        raise SystemExit(f"{quantiser} failed:\n{run.stderr[-2000:].decode(errors='replace')}")
    plain.unlink()
