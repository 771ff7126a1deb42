"""Model files for the Python tests."""

import json
import pickle
import zipfile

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


def write_pth(path, values):
    """As torch.save writes a dictionary of fp32 tensors and plain values."""

    def plain(value):
        return pickle.dumps(value, 2)[2:-1]

    items = b""
    with zipfile.ZipFile(path, "w") as archive:
        for key, (name, value) in enumerate(values.items()):
            items += plain(name)
            if not isinstance(value, np.ndarray):
                items += plain(value)
                continue
            archive.writestr(f"archive/data/{key}", value.tobytes())
            storage = b"ctorch\nFloatStorage\n" + plain(str(key)) + plain("cpu") + plain(value.size)
            strides = tuple(stride // 4 for stride in value.strides)
            items += b"ctorch._utils\n_rebuild_tensor_v2\n((" + plain("storage") + storage + b"tQ"
            items += plain(0) + plain(value.shape) + plain(strides) + b"\x89}tR"
        archive.writestr("archive/data.pkl", b"\x80\x02}(" + items + b"u.")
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
