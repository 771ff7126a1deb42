"""RWKV-7 for training, in plain PyTorch. Its state_dict() is an official checkpoint."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

VOCAB = 256
HEAD_SIZE = 64
RANK = 32
GATE_RANK = 64
# A decay is at least 0.545, so dividing by a product of this many stays far inside fp32.
CHUNK = 64


def wkv(r: Tensor, log_w: Tensor, k: Tensor, v: Tensor, kappa: Tensor, a: Tensor) -> Tensor:
    """The recurrence from the empty state, on [batch, time, width]; CHUNK must divide the time.

    Per head, with S indexed [key, value] and b = -kappa * a:

        u = kappa S;    S = diag(w) S + b' u + k' v;    y = r S

    Dividing b and k by the decay since the chunk began, and multiplying r and kappa by it, takes w
    out of the recurrence. The u of a chunk then solve one triangular system, as u = p S + q for
    the chunk's first S, and only the step from chunk to chunk is left to a loop.
    """
    batch, time, width = r.shape
    shape = (batch, time // CHUNK, CHUNK, width // HEAD_SIZE, HEAD_SIZE)
    r, log_w, k, v, kappa, a = (
        x.float().view(shape).permute(1, 0, 3, 2, 4).contiguous()
        for x in (r, log_w, k, v, kappa, a)
    )
    with torch.autocast(r.device.type, enabled=False):
        log_decay = log_w.cumsum(-2)
        decay = log_decay.exp()
        growth = (-log_decay).exp()
        r, k, b = r * decay, k * growth, -kappa * a * growth
        kappa = kappa * (log_decay - log_w).exp()

        identity = torch.eye(CHUNK, device=r.device)
        system = identity - (kappa @ b.mT).tril(-1)
        inverse = torch.linalg.solve_triangular(system, identity, upper=False)
        p, q = inverse @ kappa, inverse @ ((kappa @ k.mT).tril(-1) @ v)

        chunk_decay = decay[..., -1, :, None]
        kept = chunk_decay * (torch.eye(HEAD_SIZE, device=r.device) + b.mT @ p)
        added = chunk_decay * (b.mT @ q + k.mT @ v)
        states = [torch.zeros_like(added[0])]
        for keep, add in zip(kept[:-1].unbind(), added[:-1].unbind(), strict=True):
            states.append(keep @ states[-1] + add)
        s = torch.stack(states)

        y = r @ s + (r @ b.mT).tril() @ (p @ s + q) + (r @ k.mT).tril() @ v
    return y.permute(1, 0, 3, 2, 4).reshape(batch, time, width)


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


def heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (-1, HEAD_SIZE))


def previous(x: Tensor) -> Tensor:
    return F.pad(x, (0, 0, 1, -1))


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
        if depth > 0:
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
        change = previous(u) - u
        u_r, u_w, u_k, u_v, u_a, u_g = (
            u + change * x for x in (self.x_r, self.x_w, self.x_k, self.x_v, self.x_a, self.x_g)
        )
        r, k, v = self.receptance(u_r), self.key(u_k), self.value(u_v).float()
        log_w = -math.exp(-0.5) * torch.sigmoid(self.w0 + torch.tanh(u_w @ self.w1) @ self.w2)
        a = torch.sigmoid(self.a0 + u_a @ self.a1 @ self.a2)
        g = torch.sigmoid(u_g @ self.g1) @ self.g2
        kappa = F.normalize(heads(k * self.k_k), dim=-1).flatten(-2)
        k = k * (1 + (a - 1) * self.k_a)
        if v_first is None:
            v_first = v
        else:
            v = v + (v_first - v) * torch.sigmoid(self.v0 + u_v @ self.v1 @ self.v2)

        y = wkv(r, log_w, k, v, kappa, a)
        y = F.layer_norm(heads(y), (HEAD_SIZE,), eps=self.ln_x.eps).flatten(-2)
        bonus = (heads(r * k) * self.r_k).sum(-1, keepdim=True) * heads(v)
        y = y * self.ln_x.weight + self.ln_x.bias + bonus.flatten(-2)
        return self.output(y * g), v_first


class ChannelMix(nn.Module):
    def __init__(self, width: int, depth: float) -> None:
        super().__init__()
        self.x_k = shift_shares(width, (1 - depth) ** 4)
        self.key = linear(width, 4 * width, 0.3)
        self.value = linear(4 * width, width, 0)

    def forward(self, u: Tensor) -> Tensor:
        return self.value(torch.relu(self.key(u + (previous(u) - u) * self.x_k)) ** 2)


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
        mixed, first = self.att(self.ln1(x), v_first)
        x = x + mixed
        return x + self.ffn(self.ln2(x)), first


class Rwkv7(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.emb = nn.Embedding(VOCAB, width)
        nn.init.normal_(self.emb.weight, std=0.02)
        self.blocks = nn.ModuleList(Block(width, layer / layers) for layer in range(layers))
        self.ln_out = nn.LayerNorm(width)
        self.head = linear(width, VOCAB, 0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        """Logits [batch, time, VOCAB] for tokens [batch, time], each row from the empty state."""
        x = self.get_submodule("blocks.0.ln0")(self.emb(tokens))
        v_first = None
        for block in self.blocks:
            x, v_first = block(x, v_first)
        return self.head(self.ln_out(x))
