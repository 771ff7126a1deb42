"""Model files for the Python tests."""

import json

import numpy as np

DTYPES = {"F32": "<f4", "F16": "<f2", "F64": "<f8", "I32": "<i4", "I64": "<i8"}


def write_safetensors(path, tensors, metadata=None):
    header, data = {"__metadata__": metadata} if metadata else {}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data) + values.nbytes]
        dtype = next(word for word, code in DTYPES.items() if values.dtype == code)
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += values.tobytes()
    text = json.dumps(header).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def read_safetensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(
            data[start:][slice(*entry["data_offsets"])], DTYPES[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }


def write_random_model(path, vocabulary=65536, width=32, seed=0):
    """One layer of RWKV-4."""
    shapes = {"emb.weight": (vocabulary, width), "head.weight": (vocabulary, width)}
    for norm in ("blocks.0.ln0", "blocks.0.ln1", "blocks.0.ln2", "ln_out"):
        shapes |= {f"{norm}.{part}": (width,) for part in ("weight", "bias")}
    shapes |= {f"blocks.0.att.time_{name}": (width,) for name in ("decay", "first")}
    for part, mixes, matrices in (("att", "kvr", ["output"]), ("ffn", "kr", [])):
        shapes |= {f"blocks.0.{part}.time_mix_{mix}": (1, 1, width) for mix in mixes}
        for matrix in ("key", "value", "receptance", *matrices):
            shapes[f"blocks.0.{part}.{matrix}.weight"] = (width, width)
    rng = np.random.default_rng(seed)
    write_safetensors(path, {n: rng.normal(0, 0.4, s).astype("<f4") for n, s in shapes.items()})
