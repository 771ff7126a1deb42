"""RWKV-7 for training. Under bf16 autocast it runs on the kernels; in fp32 it runs anywhere."""

import math

import torch
from operations import HEAD_SIZE, WIDTH, norm_and_shift, squared_relu, wkv
from torch import Tensor, nn
from torch.nn import functional as F

VOCAB = 256
RANK = 32
GATE_RANK = 64


def vector(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values.view(1, 1, -1))


def shift_shares(width: int, power: float) -> nn.Parameter:
    """From channels that see only the previous token to those that see only the current one."""
    return vector(1 - (torch.arange(width) / width) ** power)


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    return layer


def low_rank(width: int, rank: int) -> tuple[nn.Parameter, nn.Parameter]:
    up = nn.init.orthogonal_(torch.empty(rank, width), gain=0.1)
    return nn.Parameter(torch.zeros(width, rank)), nn.Parameter(up)


def shifted(matrix: Tensor, shares: Tensor) -> Tensor:
    """Folds the token shift into `matrix`, which then applies to what norm_and_shift returns."""
    previous = matrix * shares[0]
    return torch.cat([matrix - previous, previous], 1)


def affine(norm: nn.LayerNorm) -> Tensor:
    return torch.stack([norm.weight, norm.bias])


class TimeMix(nn.Module):
    def __init__(self, width: int, depth: float) -> None:
        super().__init__()
        self.x_r, self.x_w, self.x_k, self.x_v, self.x_a, self.x_g = (
            shift_shares(width, power * (1 - depth)) for power in (0.2, 0.9, 0.7, 0.7, 0.9, 0.2)
        )
        # Every head starts with both long and short memories.
        self.w0 = vector(torch.linspace(-6, 1, HEAD_SIZE).repeat(width // HEAD_SIZE))
        self.w1, self.w2 = low_rank(width, RANK)
        self.a0 = vector(torch.zeros(width))
        self.a1, self.a2 = low_rank(width, RANK)
        self.v0 = vector(torch.ones(width))
        self.v1, self.v2 = low_rank(width, RANK)
        self.g1, self.g2 = low_rank(width, GATE_RANK)
        self.k_k = vector(torch.full((width,), 0.7))
        self.k_a = vector(torch.ones(width))
        self.r_k = nn.Parameter(torch.zeros(width // HEAD_SIZE, HEAD_SIZE))
        self.receptance = linear(width, width, 0.3)
        self.key = linear(width, width, 0.03)
        self.value = linear(width, width, 0.3)
        self.output = linear(width, width, 0)
        self.ln_x = nn.GroupNorm(width // HEAD_SIZE, width, eps=64e-5)

    def forward(self, u: Tensor, v_first: Tensor | None) -> tuple[Tensor, Tensor]:
        def project(*pairs: tuple[Tensor, Tensor]) -> Tensor:
            matrices = torch.cat([matrix for matrix, _ in pairs])
            shares = torch.cat([x.expand(1, len(matrix), -1) for matrix, x in pairs], 1)
            return F.linear(u, shifted(matrices, shares))

        rkv = project(
            (self.receptance.weight, self.x_r),
            (self.key.weight, self.x_k),
            (self.value.weight, self.x_v),
        )
        w, av, g = project(
            (self.w1.T, self.x_w),
            (self.a1.T, self.x_a),
            (self.v1.T, self.x_v),
            (self.g1.T, self.x_g),
        ).split([RANK, 2 * RANK, GATE_RANK], -1)
        up = torch.block_diag(self.w2, self.a2, self.v2, self.g2)
        gates = torch.cat([w.tanh(), av, g.sigmoid()], -1) @ up
        if v_first is None:
            v_first = rkv[..., -WIDTH:].contiguous()

        vectors = (self.w0, self.a0, self.v0, self.k_k, self.k_a, self.r_k, *self.ln_x.parameters())
        parameters = torch.stack([x.flatten() for x in vectors])
        return self.output(wkv(rkv, gates, v_first, parameters)), v_first


class ChannelMix(nn.Module):
    def __init__(self, width: int, depth: float) -> None:
        super().__init__()
        self.x_k = shift_shares(width, (1 - depth) ** 4)
        self.key = linear(width, 4 * width, 0.3)
        self.value = linear(4 * width, width, 0)

    def forward(self, u: Tensor) -> Tensor:
        return self.value(squared_relu(F.linear(u, shifted(self.key.weight, self.x_k))))


class Block(nn.Module):
    def __init__(self, width: int, depth: float) -> None:
        """`depth` is the share of the layers that lie below this one."""
        super().__init__()
        if depth == 0:
            self.ln0 = nn.LayerNorm(width)
        self.ln1 = nn.LayerNorm(width)
        self.ln2 = nn.LayerNorm(width)
        self.att = TimeMix(width, depth)
        self.ffn = ChannelMix(width, depth)

    def forward(self, x: Tensor, v_first: Tensor | None) -> tuple[Tensor, Tensor]:
        mixed, first = self.att(norm_and_shift(x, affine(self.ln1)), v_first)
        x = x + mixed
        return x + self.ffn(norm_and_shift(x, affine(self.ln2))), first


class Rwkv7(nn.Module):
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.emb = nn.Embedding(VOCAB, WIDTH)
        nn.init.normal_(self.emb.weight, std=0.02)
        self.blocks = nn.ModuleList(Block(WIDTH, layer / layers) for layer in range(layers))
        self.ln_out = nn.LayerNorm(WIDTH)
        self.head = linear(WIDTH, VOCAB, 0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        """Logits [batch, time, VOCAB] for tokens [batch, time], each row from the empty state."""
        table = self.get_submodule("blocks.0.ln0")(self.emb.weight)
        # As a product, the look-up has a quick backward pass and follows autocast into bf16.
        x = (tokens[..., None] == torch.arange(VOCAB, device=tokens.device)).float() @ table
        v_first = None
        for block in self.blocks:
            x, v_first = block(x, v_first)
        return self.head(norm_and_shift(x, affine(self.ln_out))[..., :WIDTH])

    def checkpoint(self) -> dict[str, Tensor]:
        """The official layout, in bf16."""
        unused = (
            "blocks.0.att.v0",
            "blocks.0.att.v1",
            "blocks.0.att.v2",
        )  # They mix v with itself.
        weights = self.state_dict().items()
        return {name: x.to("cpu", torch.bfloat16) for name, x in weights if name not in unused}
