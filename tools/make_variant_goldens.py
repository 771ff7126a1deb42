#!/usr/bin/env python3
"""Runs the official packages, on the CPU in fp32, on the models of tests/support/seeded_models.py.

    make_variant_goldens.py [FOLDER]

It writes tests/data/embedder-golden.safetensors and deep-embed-golden.safetensors, and leaves the
models in FOLDER as torch.save writes them.

Needs: pip install torch numpy safetensors rwkv==0.8.32 && pip install --no-deps rwkv-emb==0.2.6
"""

import importlib
import importlib.util
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from compare_official import load_official, run_official
from safetensors.torch import save_file
from torch import Tensor

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests/support"))
models = importlib.import_module("seeded_models")


def save(path: Path, weights: dict[str, Any], **plain: Any) -> str:
    torch.save({k: torch.from_numpy(v).bfloat16() for k, v in weights.items()} | plain, path)
    return str(path)


def import_on_cpu(name: str) -> Any:
    """A module of rwkv-emb, which otherwise insists on CUDA and fp16."""
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin
    text = Path(spec.origin).read_text().replace("torch.half", "torch.float")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(text.replace('"cuda"', '"cpu"').replace("'cuda'", "'cpu'"), vars(module))
    return module


def import_embedding_package() -> Any:
    plain = {"ScriptModule": torch.nn.Module, "script": lambda f: f, "script_method": lambda f: f}
    sys.modules["transformers"] = mock.Mock()
    sys.modules["torch.utils.cpp_extension"] = mock.Mock()
    with mock.patch.dict(vars(torch.jit), plain):
        network = import_on_cpu("rwkv_emb.reference.rwkv7")
        package = import_on_cpu("rwkv_emb.model")
        importlib.import_module("rwkv_emb.tokenizer")

    # The reranker's recurrence, in plain PyTorch, stands in for the embedder's CUDA kernel.
    def recurrence(state: Tensor, r: Tensor, w: Tensor, *rest: Tensor) -> Tensor:
        out, final = package.RWKV7_OP(r, w.log() - 0.5, *rest, state)
        state.copy_(final)
        return torch.as_tensor(out)

    network.RWKV7_BATCH_OP = recurrence
    return package


def with_end_tokens(tokens: list[int]) -> list[int]:
    """As for the published scores, which have a context of 2,048 and an end token for each 512."""

    def parts(whole: list[int], count: int) -> list[list[int]]:
        size = math.ceil(len(whole) / count)
        return [whole[n * size : (n + 1) * size] for n in range(count)]

    contexts = parts(tokens, math.ceil(len(tokens) / 2048))
    pieces = [tokens] * 4 if len(tokens) < 512 else [p for c in contexts for p in parts(c, 4)]
    return [token for piece in pieces for token in (*piece, models.END)]


def embedder_outputs(folder: Path) -> dict[str, Tensor]:
    package = import_embedding_package()
    tokenizer = importlib.import_module("rwkv_emb.tokenizer").RWKVTokenizer()
    embedder = package.EmbeddingRWKV(save(folder / "embedder.pth", models.embedder()))

    def embed(text: str, task: str = "[RETR]") -> Any:
        tokens = with_end_tokens(tokenizer.encode(text, add_eos=False))
        return embedder.forward([tokens], task_type=task)[0][0]

    outputs = {
        head: torch.stack([embed(text, task) for text in models.TEXTS])
        for head, task in models.HEADS.items()
    }
    outputs["query"] = embed(f"Instruct: {models.INSTRUCTION}\nQuery: {models.QUERY}")
    outputs["one_end"] = embedder.forward([tokenizer.encode(models.QUERY)])[0][0]

    task = "Instruct: Given a query, retrieve documents that answer the query"
    pairs = [f"{task}\nDocument: {text}\nQuery: {models.QUERY}" for text in models.DOCUMENTS]
    states = torch.cat([embedder.forward([tokenizer.encode(pair)])[1][1] for pair in pairs], 1)
    some = models.reranker(len(models.RERANKER_LAYERS))
    for name, file in {
        "scores": save(folder / "reranker.pth", models.reranker()),
        "scores_of_listed_layers": save(
            folder / "listed.pth", some, reranker_layer_idx=models.RERANKER_LAYERS
        ),
    }.items():
        outputs[name] = package.RWKVReRanker(file).forward(states).sigmoid()
    return outputs


def deep_embed_outputs(folder: Path) -> dict[str, Tensor]:
    os.environ["RWKV_DE_VERSION"] = "1"
    model = load_official(Path(save(folder / "deep-embed.pth", models.deep_embed())), folder)
    outputs, _ = run_official(model, models.DEEP_EMBED_TOKENS)
    positions = torch.tensor([0, 1, 2, 7, 33, len(models.DEEP_EMBED_TOKENS) - 1]).int()
    tokens = torch.tensor(models.DEEP_EMBED_TOKENS).int()
    return outputs | {
        "tokens": tokens,
        "positions": positions,
        "logits": outputs["logits"][positions],
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        for name, run in ("deep-embed", deep_embed_outputs), ("embedder", embedder_outputs):
            outputs = {key: values.contiguous().clone() for key, values in run(folder).items()}
            save_file(outputs, ROOT / f"tests/data/{name}-golden.safetensors")


if __name__ == "__main__":
    main()
