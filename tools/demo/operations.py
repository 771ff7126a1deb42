"""The parts of RWKV-7 between its matrix products, each in plain PyTorch and in kernels.cu.

bf16 activations, [batch, time, channels], go to the kernels; fp32 ones take the plain form.
"""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# As in kernels.cu. The time must be a multiple of WARPS * CHUNK.
WIDTH, HEAD_SIZE, WARPS, CHUNK = 256, 64, 4, 16
HEADS = WIDTH // HEAD_SIZE


def squared_relu(x: Tensor) -> Tensor:
    return SquaredRelu.apply(x) if x.dtype == torch.bfloat16 else x.relu() ** 2


def norm_and_shift(x: Tensor, affine: Tensor) -> Tensor:
    """Each normalised token joined to the one before it. `affine` stacks weight and bias."""
    if x.dtype == torch.bfloat16:
        return NormAndShift.apply(x, affine)
    u = F.layer_norm(x, (WIDTH,), *affine)
    return torch.cat([u, F.pad(u, (0, 0, 1, -1))], -1)


def wkv(rkv: Tensor, gates: Tensor, v_first: Tensor, parameters: Tensor) -> Tensor:
    """Time mixing from the empty state, from the projections up to the output matrix."""
    if rkv.dtype == torch.bfloat16:
        return Wkv.apply(rkv, gates, v_first, parameters)
    channels = torch.cat([rkv, gates, v_first], -1).unflatten(-1, (-1, HEADS, HEAD_SIZE))
    r, k, v, w, a, mix, g, v_first = channels.unbind(2)
    w0, a0, v0, k_k, k_a, r_k, weight, bias = parameters.view(-1, HEADS, HEAD_SIZE)
    w = torch.exp(-math.exp(-0.5) * torch.sigmoid(w + w0))
    a = torch.sigmoid(a + a0)
    kappa = F.normalize(k * k_k, dim=-1)
    k = k * (1 + (a - 1) * k_a)
    v = v + (v_first - v) * torch.sigmoid(mix + v0)

    state = r.new_zeros(len(r), HEADS, HEAD_SIZE, HEAD_SIZE)  # Indexed [key, value].
    ys = []
    steps = (x[..., None].unbind(1) for x in (r, w, k, v, kappa, a))
    for r_t, w_t, k_t, v_t, kappa_t, a_t in zip(*steps, strict=True):
        state = w_t * state - kappa_t * a_t * (kappa_t.mT @ state) + k_t * v_t.mT
        ys.append((r_t * state).sum(-2))
    y = F.layer_norm(torch.stack(ys, 1), (HEAD_SIZE,), eps=64e-5) * weight + bias
    return ((y + (r * k * r_k).sum(-1, keepdim=True) * v) * g).flatten(-2)


@cache
def compiled_kernels() -> Any:
    import cupy  # Here, so that the plain forms work without it.

    source = Path(__file__).with_name("kernels.cu").read_text()
    return cupy.RawModule(code=source, options=("--std=c++17",))


def launch(name: str, blocks: int, *arguments: Tensor | int) -> None:
    import cupy

    assert all(x.is_contiguous() for x in arguments if isinstance(x, Tensor))
    values = [np.uintp(x.data_ptr()) if isinstance(x, Tensor) else np.int32(x) for x in arguments]
    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        compiled_kernels().get_function(name)((blocks,), (32 * WARPS,), tuple(values))


class SquaredRelu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        out = torch.empty_like(x)
        launch("squared_relu_forward", x.numel() // (CHUNK * WIDTH), x, out)
        context.save_for_backward(x)
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> Tensor:
        (x,) = context.saved_tensors
        d_x = torch.empty_like(x)
        launch("squared_relu_backward", x.numel() // (CHUNK * WIDTH), x, d_out, d_x)
        return d_x


class NormAndShift(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, affine: Tensor) -> Tensor:
        batch, time, _ = x.shape
        out = x.new_empty(batch, time, 2 * WIDTH)
        launch("norm_and_shift_forward", batch * time // (WARPS * CHUNK), time, x, affine, out)
        context.save_for_backward(x, affine)
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        x, affine = context.saved_tensors
        batch, time, _ = x.shape
        blocks = batch * time // (WARPS * CHUNK)
        d_x, d_affine = torch.empty_like(x), affine.new_zeros(blocks, 2, WIDTH)
        launch("norm_and_shift_backward", blocks, time, x, affine, d_out, d_x, d_affine)
        return d_x, d_affine.sum(0)


class Wkv(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        _, _, v_first, parameters = inputs
        batch, time, _ = v_first.shape
        out = torch.empty_like(v_first)
        uy = parameters.new_empty(batch, time, 2, WIDTH)
        states = parameters.new_empty(batch, HEADS, time // CHUNK, HEAD_SIZE, HEAD_SIZE)
        launch("wkv_forward", batch * HEADS, time, *inputs, out, uy, states)
        context.save_for_backward(*inputs, uy, states)
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        saved = context.saved_tensors
        batch, time, _ = d_out.shape
        gradients = (*map(torch.empty_like, saved[:3]), torch.zeros_like(saved[3]))
        launch("wkv_backward", batch * HEADS, time, *saved, d_out, *gradients)
        return gradients


def check_kernels(device: str) -> None:
    """Exits unless every output and gradient is the plain form's, to the precision of bf16."""

    def activation(widths: int) -> Tensor:
        return torch.randn(2, 2 * WARPS * CHUNK, widths * WIDTH, device=device).bfloat16()

    def parameters(count: int) -> Tensor:
        return 2 * torch.randn(count, WIDTH, device=device)

    def results(operation: Callable[..., Tensor], inputs: list[Tensor], d: Tensor) -> list[Tensor]:
        out = operation(*(x.requires_grad_() for x in inputs))
        return [out.detach(), *torch.autograd.grad(out, inputs, d.to(out.dtype))]

    cases: list[tuple[Callable[..., Tensor], list[Tensor], Tensor]] = [
        (squared_relu, [activation(4)], activation(4)),
        (norm_and_shift, [activation(1), parameters(2)], activation(2)),
        (wkv, [activation(3), activation(4), activation(1), parameters(8)], activation(1)),
    ]
    for operation, inputs, d_out in cases:
        plain = results(operation, [x.detach().float() for x in inputs], d_out)
        for actual, expected in zip(results(operation, inputs, d_out), plain, strict=True):
            # Each packed quantity is judged apart, so that a large one cannot hide a small one.
            shape = (-1, WIDTH) if actual.dim() == 2 else (-1, actual.shape[-1] // WIDTH, WIDTH)
            over = -1 if actual.dim() == 2 else (0, 2)
            error = (actual - expected).view(shape).norm(dim=over)
            worst = (error / expected.reshape(shape).norm(dim=over)).max().item()
            if not worst < 2**-8:
                raise SystemExit(f"{operation.__name__} differs from its plain form by {worst:.1e}")
    print("the kernels agree with the plain forms", flush=True)
