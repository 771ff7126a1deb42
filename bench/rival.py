"""llama.cpp, compiled for this machine from the source package of llama-cpp-python."""

import ctypes
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

VERSION = "0.3.38"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "godwit/rival"
SOURCE = CACHE / f"llama_cpp_python-{VERSION}"
OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DBUILD_SHARED_LIBS=ON",
    "-DLLAMA_BUILD_COMMON=OFF",
    "-DLLAMA_BUILD_APP=OFF",
]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def build() -> Path:
    """Returns the folder of the libraries."""
    if not SOURCE.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            download = ["download", "--no-deps", "--no-binary", "llama-cpp-python", "-d", folder]
            run(sys.executable, "-m", "pip", *download, f"llama-cpp-python=={VERSION}")
            with tarfile.open(Path(folder) / f"{SOURCE.name}.tar.gz") as archive:
                archive.extractall(folder)
            (Path(folder) / SOURCE.name).rename(SOURCE)
    built = SOURCE / "build"
    if not any(built.glob("bin/libllama.*")):
        run("cmake", "-S", SOURCE / "vendor/llama.cpp", "-B", built, "-G", "Ninja", *OPTIONS)
        run("cmake", "--build", built, "--target", "llama")
    return built / "bin"


@cache
def library() -> Any:
    """The package's bindings of llama.h."""
    os.environ["LLAMA_CPP_LIB_PATH"] = str(build())
    sys.path.insert(0, str(SOURCE))
    import llama_cpp

    llama_cpp._logger.set_verbose(False)
    llama_cpp.llama_backend_init()
    if platform.machine() == "x86_64" and b"AVX2 = 1" not in llama_cpp.llama_print_system_info():
        sys.exit(f"llama.cpp in {SOURCE} was built without AVX2, and is no fair rival.")
    return llama_cpp


def describe() -> str:
    return f"llama-cpp-python {VERSION}: {library().llama_print_system_info().decode()}"


def quantised(source: Path, kind: str) -> Path:
    """The file as Q8_0, Q4_K_M and so on, made beside it unless it is there already."""
    target = source if kind == "F16" else source.with_suffix(f".{kind}.gguf")
    if not target.exists():
        llama = library()
        settings = llama.llama_model_quantize_default_params()
        settings.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
        partial = target.with_suffix(".part")
        if llama.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(settings)):
            sys.exit(f"llama.cpp could not quantise {source}.")
        partial.rename(target)
    return target


class Session:
    """Some sequences of a model."""

    def __init__(self, model: Any, sequences: int, tokens: int, threads: int) -> None:
        self.llama = llama = library()
        settings = llama.llama_context_default_params()
        settings.n_seq_max = sequences
        settings.n_ctx = sequences * max(tokens, 512)
        settings.n_threads = settings.n_threads_batch = threads
        self.context = llama.llama_init_from_model(model, settings)
        self.batch = llama.llama_batch_init(sequences * tokens, 0, 1)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.position = 0

    def close(self) -> None:
        self.llama.llama_batch_free(self.batch)
        self.llama.llama_free(self.context)

    def clear(self) -> None:
        self.llama.llama_memory_clear(self.llama.llama_get_memory(self.context), True)
        self.position = 0

    def advance(self, runs: Sequence[Sequence[int]], all_logits: bool = False) -> np.ndarray:
        """Gives each sequence a run of one length. The logits last until the next call."""
        batch, row, length = self.batch, 0, len(runs[0])
        for sequence, tokens in enumerate(runs):
            for offset, token in enumerate(tokens):
                batch.token[row] = token
                batch.pos[row] = self.position + offset
                batch.n_seq_id[row] = 1
                batch.seq_id[row][0] = sequence
                batch.logits[row] = all_logits or offset == length - 1
                row += 1
        batch.n_tokens = row
        self.position += length
        if status := self.llama.llama_decode(self.context, batch):
            sys.exit(f"llama_decode failed with {status}.")
        shape = (row if all_logits else len(runs), self.vocabulary)
        return np.ctypeslib.as_array(self.llama.llama_get_logits(self.context), shape)


@contextmanager
def loaded(file: Path) -> Iterator[Any]:
    llama = library()
    model = llama.llama_model_load_from_file(bytes(file), llama.llama_model_default_params())
    if not model:
        sys.exit(f"llama.cpp could not load {file}.")
    try:
        yield model
    finally:
        llama.llama_model_free(model)
