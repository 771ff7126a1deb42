"""Trains the demo model for a fixed time and writes it as a bf16 checkpoint."""

import argparse
import math
import time
from functools import partial
from itertools import chain
from multiprocessing import Pool
from pathlib import Path
from random import Random

import torch
from corpus import DEBIAN_WORDNET, common_topics, compose
from network import Rwkv7
from operations import check_kernels
from sentences import Writer
from torch import Tensor
from torch.nn import functional as F
from wordnet import Dictionary, read_dictionary

DEVICE = "cuda"
LAYERS = 4
CONTEXT = 1024
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.05
WARM_UP_STEPS = 100
COOL_DOWN_SHARE = 0.7
SHARDS = 15
EVALUATION_ROWS = 256


class Text:
    """Documents end to end. Every row begins with a document, as a prompt does."""

    def __init__(self, documents: list[bytes]) -> None:
        data = torch.frombuffer(bytearray().join(documents), dtype=torch.uint8).to(DEVICE)
        ends = torch.tensor([len(document) for document in documents], device=DEVICE).cumsum(0)
        ends = ends[ends < len(data) - CONTEXT]
        # Some programs put byte 0 before a prompt, so some rows begin with the one they follow.
        self.starts = torch.cat([ends, ends[data[ends - 1] == 0][::4] - 1])
        self.offsets = torch.arange(CONTEXT + 1, device=DEVICE)
        self.data = data

    def rows(self, count: int) -> Tensor:
        chosen = torch.randint(len(self.starts), (count,), device=DEVICE)
        return self.data[self.starts[chosen, None] + self.offsets].long()


def training_shard(wordnet: Path, size: int, seed: int) -> list[bytes]:
    return compose(read_dictionary(wordnet), False, size, seed)


def loss_of(model: Rwkv7, rows: Tensor) -> Tensor:
    return F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())


class Muon:
    """torch.optim.Muon, but batched and with the rate in a tensor, which a CUDA graph needs."""

    def __init__(self, matrices: list[Tensor], rate: Tensor) -> None:
        shapes = sorted({x.shape for x in matrices})
        self.groups = [[x for x in matrices if x.shape == shape] for shape in shapes]
        self.momenta = [torch.zeros(len(g), *g[0].shape, device=DEVICE) for g in self.groups]
        self.rate = rate

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradient = torch.stack([matrix.grad for matrix in group])
            x = gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95)
            tall = x.shape[1] > x.shape[2]
            x = F.normalize(x.mT if tall else x, dim=(1, 2)).bfloat16()
            for _ in range(5):  # Newton-Schulz steps, which take every singular value towards 1.
                gram = x @ x.mT
                x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            direction = 0.2 * math.sqrt(x.shape[2]) * (x.mT if tall else x)  # As long as Adam's.
            change = self.rate * (WEIGHT_DECAY * torch.stack(group) + direction)
            torch._foreach_sub_(group, change.unbind())


def train(model: Rwkv7, text: Text, batch: int, seconds: float) -> None:
    large: list[Tensor] = []
    rest: list[Tensor] = []
    for name, x in model.named_parameters():
        is_large = name.startswith("blocks.") and name.endswith(".weight") and x.dim() == 2
        (large if is_large else rest).append(x)
    rate = torch.zeros((), device=DEVICE)
    muon = Muon(large, rate)
    adam = torch.optim.AdamW(rest, rate, (0.9, 0.99), fused=True, capturable=True)

    def step() -> Tensor:
        model.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False):
            loss = loss_of(model, text.rows(batch))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        muon.step()
        adam.step()
        return loss.detach()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):  # Whatever is set up on first use must be set up before the capture.
            step()
    with torch.cuda.graph(graph, stream=stream):
        loss = step()

    start = time.monotonic()
    steps = 0
    while (left := 1 - (time.monotonic() - start) / seconds) > 0:
        steps += 1
        rate.fill_(LEARNING_RATE * min(1, steps / WARM_UP_STEPS, left / COOL_DOWN_SHARE))
        graph.replay()
        if steps % 10 == 0:  # Waiting for the loss keeps the GPU from falling behind the clock.
            bits = loss.item() / math.log(2)
            if not math.isfinite(bits):
                raise SystemExit("the loss is no longer finite; lower LEARNING_RATE")
            if steps % 500 == 0:
                print(f"{1 - left:4.0%}, step {steps}: {bits:.3f} bits/byte", flush=True)
    print(f"trained for {steps} steps on {steps * batch * CONTEXT:,} bytes")


@torch.no_grad()
def bits_per_byte(model: Rwkv7, text: Text) -> float:
    return loss_of(model, text.rows(EVALUATION_ROWS)).item() / math.log(2)


@torch.no_grad()
def recall(model: Rwkv7, dictionary: Dictionary) -> float:
    """The share of common words whose definition greedy decoding gives word for word."""
    writer = Writer(dictionary, Random(0))
    rows, wanted = [], []
    for entry, term in common_topics(dictionary):
        text = writer.define(entry, term).encode()
        first = len(text) - len(entry.definition.removeprefix("to ")) - 1
        rows.append(list(text.ljust(256)))
        wanted.append([first <= i < len(text) - 1 for i in range(1, 256)])
    tokens = torch.tensor(rows, device=DEVICE)
    guesses = torch.cat([model(part[:, :-1]).argmax(-1) for part in tokens.split(1024)])
    wrong = (guesses != tokens[:, 1:]) & torch.tensor(wanted, device=DEVICE)
    return 1 - wrong.any(1).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--wordnet", type=Path, default=DEBIAN_WORDNET)
    parser.add_argument("--seconds", type=float, default=130, help="training time")
    parser.add_argument("--megabytes", type=int, default=240, help="text to compose")
    parser.add_argument("--batch", type=int, default=64, help="rows in a step")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    with Pool(SHARDS) as pool:
        shard = partial(training_shard, args.wordnet, args.megabytes * 10**6 // SHARDS)
        shards = pool.map_async(shard, range(args.seed * SHARDS, (args.seed + 1) * SHARDS))
        check_kernels(DEVICE)
        dictionary = read_dictionary(args.wordnet)
        text = Text(list(chain.from_iterable(shards.get())))
    print(f"{len(dictionary.entries):,} entries, {len(text.data):,} bytes of text", flush=True)

    model = Rwkv7(LAYERS).to(DEVICE)
    train(model, text, args.batch, args.seconds)
    torch.save(model.checkpoint(), args.output)

    model.bfloat16().float()  # The figures are those of the weights as saved.
    held_out = Text(compose(dictionary, True, 10**6, args.seed))
    print(f"training entries: {bits_per_byte(model, text):.3f} bits/byte")
    print(f"held-out entries: {bits_per_byte(model, held_out):.3f} bits/byte")
    print(f"common words defined exactly: {recall(model, dictionary):.1%}")


if __name__ == "__main__":
    main()
