"""Writes the files in tests/data/trainers. Needs torch, numpy, safetensors and peft."""

import argparse
import copy
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "data" / "trainers"
VOCABULARY, WIDTH, HEAD_SIZE, HIDDEN, LAYERS = 12, 8, 4, 16, 2
MATRICES = ["receptance", "key", "value", "output"]

Tensors = dict[str, torch.Tensor]


def random_model() -> Tensors:
    """RWKV-7, under the official names."""
    shapes: dict[str, tuple[int, ...]] = {}
    shapes["emb.weight"] = shapes["head.weight"] = (VOCABULARY, WIDTH)
    norms = ["blocks.0.ln0", "ln_out"]
    for layer in range(LAYERS):
        att, ffn = f"blocks.{layer}.att.", f"blocks.{layer}.ffn."
        norms += [f"blocks.{layer}.ln1", f"blocks.{layer}.ln2", att + "ln_x"]
        for vector in ("x_r", "x_w", "x_k", "x_v", "x_a", "x_g", "w0", "a0", "v0", "k_k", "k_a"):
            shapes[att + vector] = (1, 1, WIDTH)
        for factor in "wavg":
            shapes |= {f"{att}{factor}1": (WIDTH, 3), f"{att}{factor}2": (3, WIDTH)}
        shapes |= {f"{att}{matrix}.weight": (WIDTH, WIDTH) for matrix in MATRICES}
        shapes[att + "r_k"] = (WIDTH // HEAD_SIZE, HEAD_SIZE)
        shapes[ffn + "x_k"] = (1, 1, WIDTH)
        shapes |= {ffn + "key.weight": (HIDDEN, WIDTH), ffn + "value.weight": (WIDTH, HIDDEN)}
    shapes |= {f"{norm}.{part}": (WIDTH,) for norm in norms for part in ("weight", "bias")}
    return {name: 0.5 * torch.randn(shape) for name, shape in shapes.items()}


def in_fla_layout(model: Tensors) -> Tensors:
    renames = {
        "emb.": "embeddings.",
        "ln_out.": "norm.",
        "blocks.": "layers.",
        ".ln0.": ".pre_norm.",
        ".ln1.": ".attn_norm.",
        ".ln2.": ".ffn_norm.",
        ".ln_x.": ".g_norm.",
        **{f".att.{matrix}.": f".att.{matrix[0]}_proj." for matrix in MATRICES},
        ".att.": ".attn.",
    }
    result = {"lm_head.weight": model["head.weight"]}
    for name, tensor in model.items():
        if name == "head.weight" or name.startswith("blocks.0.att.v") and name[-1].isdigit():
            continue
        if name[-1].isdigit():
            ending = ["2.bias", "0.weight", "2.weight"][int(name[-1])]
            tensor = tensor.flatten() if name[-1] == "0" else tensor.T
            name = f"{name[:-1]}_lora.lora.{ending}"
        for old, new in renames.items():
            name = name.replace(old, new)
        result["model." + name] = tensor
    return result


def as_module(tensors: Tensors) -> nn.Module:
    """A module that has these parameters, and so is all that PEFT needs in order to merge."""
    root = nn.Module()
    for name, tensor in sorted(tensors.items(), key=lambda item: item[0].endswith(".bias")):
        *path, last = name.split(".")
        module = root
        for depth, part in enumerate(path, 1):
            if not hasattr(module, part):
                child = nn.Module()
                if depth == len(path) and last == "weight" and tensor.dim() == 2:
                    rows, columns = tensor.shape
                    is_table = part.startswith("emb")
                    child = (
                        nn.Embedding(rows, columns) if is_table else nn.Linear(columns, rows, False)
                    )
                module.add_module(part, child)
            module = getattr(module, part)
        module.register_parameter(last, nn.Parameter(tensor.clone()))
    return root


def save(tensors: Tensors, name: str) -> None:
    save_file({key: value.detach().contiguous() for key, value in tensors.items()}, FOLDER / name)


def train(module: nn.Module) -> None:
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.requires_grad:
                parameter += 0.1 * torch.randn_like(parameter)


def write_adapter(name: str, model: Tensors, config: peft.PeftConfig, **options: Any) -> None:
    """Writes the adapter's folder, with PEFT's own merge of it in merged.safetensors."""
    folder = FOLDER / name
    adapted = peft.get_peft_model(as_module(model), config)
    pissa = getattr(config, "init_lora_weights", None) == "pissa"
    if pissa:
        adapted.save_pretrained(str(folder / "pissa_init"), save_embedding_layers=False)
        initial = copy.deepcopy(
            peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
        )
    train(adapted)
    adapted.save_pretrained(str(folder), **{"save_embedding_layers": False} | options)
    if name == "lora":
        state = {"state_dict": adapted.state_dict(), "hyper_parameters": {"lora_alpha": 6}}
        torch.save(state, FOLDER / "lora.ckpt")
    if pissa:
        # The same adapter as RWKV-PEFT names it. With alpha equal to the rank, it has no scale.
        trained = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
        (FOLDER / "rwkv-peft-pissa").mkdir()
        for file, factors, word in (
            ("rwkv-0", trained, ".lora_"),
            ("init_pissa", initial, ".init_lora_"),
        ):
            renamed = {
                key.removeprefix("base_model.model.")
                .removesuffix(".weight")
                .replace(".lora_", word): value
                for key, value in factors.items()
            }
            torch.save(renamed, FOLDER / "rwkv-peft-pissa" / f"{file}.pth")
    save(adapted.merge_and_unload().state_dict(), f"{name}/merged.safetensors")
    for card in folder.rglob("README.md"):
        card.unlink()


def write_adapters(model: Tensors) -> None:
    def lora(**options: Any) -> peft.LoraConfig:
        return peft.LoraConfig(**{"r": 2, "lora_alpha": 6, "target_modules": MATRICES} | options)

    write_adapter("lora", model, lora(modules_to_save=["head"]))
    patterns = lora(
        use_rslora=True,
        target_modules=[*MATRICES, "emb", "head"],
        rank_pattern={"ffn.key": 3},
        alpha_pattern={r"^blocks\.1\.att\.key": 10, "output": 1},
    )
    write_adapter("patterns", model, patterns, save_embedding_layers=True, safe_serialization=False)
    write_adapter("dora", model, lora(use_dora=True))
    write_adapter("pissa", model, lora(lora_alpha=2, init_lora_weights="pissa"))
    targets = ["k_proj", "value", "lm_head", "w_lora.lora.0"]
    write_adapter("fla", in_fla_layout(model), lora(target_modules=targets))
    write_adapter("miss", model, peft.MissConfig(r=3, target_modules=MATRICES))
    mini = peft.MissConfig(r=4, mini_r=2, init_weights="mini", target_modules=MATRICES)
    write_adapter("miss-mini", model, mini)


def write_checkpoints(model: Tensors) -> None:
    module = as_module(model)
    trained = dict(list(module.named_parameters())[:3])
    optimiser = torch.optim.Adam(trained.values(), lr=0)
    for parameter in trained.values():
        parameter.sum().backward()
    optimiser.step()
    run = {
        "state_dict": {"_forward_module.model." + name: tensor for name, tensor in model.items()},
        "optimizer_states": [optimiser.state_dict()],
        "optimizer": {"exp_avg": {name: torch.zeros(1) for name in trained}},
        "hyper_parameters": {"args": argparse.Namespace(folder=Path("runs"), dtype=torch.bfloat16)},
        "rng": (np.random.default_rng(0), np.arange(3), torch.zeros(4, dtype=torch.uint8)),
        "seen": defaultdict(set, {"files": {b"a", frozenset({1})}}),
        "step": torch.tensor(5),
        "loss": torch.tensor(0.5, dtype=torch.float64),
    }
    torch.save(run, FOLDER / "lightning.ckpt")
    torch.save(
        {k: run[k] for k in ("rng", "seen")} | model, FOLDER / "protocol5.pth", pickle_protocol=5
    )
    torch.save(module, FOLDER / "module.pt")
    averaged = {"blocks.0.att.key.weight": torch.zeros(WIDTH, WIDTH)}
    torch.save({"model": model, "ema": averaged}, FOLDER / "two-models.pt")

    # DeepSpeed leaves every parameter a view of one buffer.
    flat = torch.cat([tensor.flatten() for tensor in model.values()])
    parts = flat.split([tensor.numel() for tensor in model.values()])
    views = {name: part.view(model[name].shape) for name, part in zip(model, parts, strict=True)}
    torch.save(views, FOLDER / "one-storage.pth")
    torch.serialization.set_crc32_options(False)
    torch.save(views, FOLDER / "no-checksums.pth")
    torch.serialization.set_crc32_options(True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.manual_seed(0)
    for folder in FOLDER.glob("*/"):
        shutil.rmtree(folder)
    model = random_model()
    save(model, "model.safetensors")
    write_checkpoints(model)
    write_adapters(model)


if __name__ == "__main__":
    main()
