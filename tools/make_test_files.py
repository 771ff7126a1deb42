"""Writes the files in tests/formats/data. Needs torch, numpy and safetensors."""

import argparse
import io
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "formats" / "data"


def counting(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Holds 0, 1, 2, ... in row-major order."""
    return torch.arange(torch.Size(shape).numel()).reshape(shape).to(dtype).clone()


def weights() -> dict[str, torch.Tensor]:
    return {
        "bf16": counting(2, 3, dtype=torch.bfloat16),
        "f16": counting(5, dtype=torch.float16),
        "f32": counting(1, 2, 2),
        "i32": counting(3, dtype=torch.int32),
    }


def views() -> dict[str, torch.Tensor]:
    storage = counting(24, dtype=torch.bfloat16)
    return {
        "offset": storage[3:6],
        "stepped": storage[1:8:3],
        "transposed": storage[:6].reshape(2, 3).t(),
        "permuted": storage.reshape(2, 3, 4).permute(2, 0, 1)[1:3, :, :2],
        "expanded": storage[7:9].expand(2, 2),
        "odd_unit_stride": storage.as_strided((1, 2), (2**40, 1), 5),
        "scalar": storage[23],
        "empty": torch.empty(0, 3),
    }


def training_checkpoint() -> dict[str, Any]:
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.weight = torch.nn.Parameter(counting(1, 2))
    return {
        "epoch": 3,
        "tokens": -(2**40),
        "rate": 0.25,
        "done": True,
        "note": None,
        "optimizer_states": [{"step": torch.tensor(7), "betas": (0.9, 0.99)}, [1]],
        "rng": torch.zeros(4, dtype=torch.uint8),
        "state_dict": layer.state_dict(keep_vars=True),
    }


def saved(value: object, **options: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer, **options)
    return buffer.getvalue()


def packed(members: dict[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def members_of(content: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def as_zip64(content: bytes) -> bytes:
    """The same members with the 64-bit sizes and offsets that torch.save writes past 4 GiB."""
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
        return packed(members_of(content))


class Call:
    """Unpickling one in Python calls print."""

    def __reduce__(self) -> tuple[Callable[..., None], tuple[str]]:
        return print, ("called",)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    plain = saved(weights())
    converted = OrderedDict(w=counting(2), _strategy="cuda fp16", _rescale_layer=6)
    files = {
        "weights.pth": plain,
        "protocol4.pth": saved(weights(), pickle_protocol=4),
        "zip64.pth": as_zip64(plain),
        "views.pth": saved(views()),
        "training.pth": saved(training_checkpoint()),
        "converted.pth": saved(converted),
        "compressed.pth": packed(members_of(plain), zipfile.ZIP_DEFLATED),
        "legacy.pth": saved(weights(), _use_new_zipfile_serialization=False),
        "call.pth": saved({"w": Call()}),
        "double.pth": saved({"w": counting(2, dtype=torch.float64)}),
        "list.pth": saved([counting(2)]),
        "other.zip": packed({"notes.txt": b"no model"}),
    }
    for name, content in files.items():
        (FOLDER / name).write_bytes(content)
    save_file(weights(), FOLDER / "weights.safetensors", metadata={"format": "pt"})


if __name__ == "__main__":
    main()
