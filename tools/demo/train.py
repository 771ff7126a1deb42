"""Trains the demo model for a fixed time and writes it as a bf16 checkpoint."""

import argparse
import math
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from corpus import DEBIAN_WORDNET, compose
from network import Rwkv7
from torch import Tensor
from torch.nn import functional as F
from wordnet import Dictionary, read_dictionary

WIDTH = 256
LAYERS = 4
CONTEXT = 1024
LEARNING_RATE = 4e-3
WARM_UP_STEPS = 100
COOL_DOWN_SHARE = 0.7
SHARDS = 16
EVALUATION_ROWS = 256


class Text:
    """Documents end to end. Every row begins with a document, as a prompt does."""

    def __init__(self, documents: list[bytes], device: str) -> None:
        data = torch.frombuffer(bytearray().join(documents), dtype=torch.uint8).to(device)
        ends = torch.tensor([len(document) for document in documents], device=device).cumsum(0)
        ends = ends[ends < len(data) - CONTEXT]
        # Some programs put byte 0 before a prompt, so some rows begin with the one they follow.
        self.starts = torch.cat([ends, ends[data[ends - 1] == 0][::4] - 1])
        self.offsets = torch.arange(CONTEXT + 1, device=device)
        self.data = data

    def rows(self, count: int) -> Tensor:
        chosen = torch.randint(len(self.starts), (count,), device=self.starts.device)
        return self.data[self.starts[chosen, None] + self.offsets].long()


def training_documents(dictionary: Dictionary, size: int, seed: int) -> list[bytes]:
    shard = partial(compose, dictionary, False, size // SHARDS)
    with ProcessPoolExecutor() as pool:
        return list(chain.from_iterable(pool.map(shard, range(seed * SHARDS, (seed + 1) * SHARDS))))


def loss_of(model: Rwkv7, rows: Tensor) -> Tensor:
    return F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())


def make_optimizers(model: Rwkv7) -> list[torch.optim.Optimizer]:
    """Muon for the large matrices of the blocks, Adam for the rest."""
    large: list[Tensor] = []
    rest: list[Tensor] = []
    for name, parameter in model.named_parameters():
        if name.startswith("blocks.") and name.endswith(".weight") and parameter.dim() == 2:
            large.append(parameter)
        else:
            rest.append(parameter)
    return [
        torch.optim.Muon(large, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0.01, fused=True),
    ]


def train(model: Rwkv7, text: Text, batch: int, seconds: float) -> None:
    optimizers = make_optimizers(model)
    device = text.starts.device.type

    def step(rate: float) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = loss_of(model, text.rows(batch))
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        return loss

    step(0)  # Loads the GPU's libraries before the clock starts.
    start = time.monotonic()
    steps = 0
    while (left := 1 - (time.monotonic() - start) / seconds) > 0:
        steps += 1
        loss = step(LEARNING_RATE * min(1, steps / WARM_UP_STEPS, left / COOL_DOWN_SHARE))
        if steps % 100 == 1:
            bits = loss.item() / math.log(2)
            print(f"{(1 - left) * seconds:4.0f} s, step {steps}: {bits:.3f} bits/byte", flush=True)
            if not math.isfinite(bits):
                raise SystemExit("the loss is no longer finite; lower LEARNING_RATE")
    print(f"trained for {steps} steps on {steps * batch * CONTEXT:,} bytes")


@torch.no_grad()
def bits_per_byte(model: Rwkv7, text: Text) -> float:
    losses = [loss_of(model, rows) for rows in text.rows(EVALUATION_ROWS).split(8)]
    return torch.stack(losses).mean().item() / math.log(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--wordnet", type=Path, default=DEBIAN_WORDNET)
    parser.add_argument("--seconds", type=float, default=130, help="training time")
    parser.add_argument("--megabytes", type=int, default=200, help="text to compose")
    parser.add_argument("--batch", type=int, default=64, help="rows in a step")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    dictionary = read_dictionary(args.wordnet)
    documents = training_documents(dictionary, args.megabytes * 10**6, args.seed)
    print(f"{len(dictionary.entries):,} entries, {len(documents):,} documents", flush=True)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(args.seed)
    torch.set_float32_matmul_precision("high")
    text = Text(documents, device)
    model = Rwkv7(WIDTH, LAYERS).to(device)
    train(model, text, args.batch, args.seconds)

    weights = {name: x.to("cpu", torch.bfloat16) for name, x in model.state_dict().items()}
    torch.save(weights, args.output)

    # The figures are those of the weights as saved.
    model.load_state_dict(weights)
    torch.set_float32_matmul_precision("highest")
    held_out = Text(compose(dictionary, True, 10**6, args.seed), device)
    print(f"training entries: {bits_per_byte(model, text):.3f} bits/byte")
    print(f"held-out entries: {bits_per_byte(model, held_out):.3f} bits/byte")


if __name__ == "__main__":
    main()
