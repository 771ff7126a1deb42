"""Sets what Godwit's quantisation loses beside what llama.cpp's does, on a byte-level model.

    python bench/cpu_quality.py build TEXT... [--calibrate TEXT]

It needs what cpu_speed.py does. Each engine is set against its own run of the 16-bit weights, so
rounded activations count. --calibrate also needs llama-imatrix and llama-quantize on the PATH.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import rival
from cpu_speed import SCHEMES, json_from

CONTEXT = 1024  # With token 0 before it, a passage of `godwit eval`.


def log_probabilities(file: Path, text: bytes) -> np.ndarray:
    rows = []
    with rival.loaded(file) as model, closing(rival.Session(model, 1, CONTEXT, 1)) as session:
        if session.vocabulary != 256:
            raise SystemExit("The model must be byte-level.")
        for start in range(0, len(text), CONTEXT):
            session.clear()
            tokens = [0, *text[start : start + CONTEXT]][:-1]
            rows.append(session.advance([tokens], all_logits=True).astype(np.float64))
    logits = np.concatenate(rows)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("texts", type=Path, nargs="+")
    parser.add_argument("--model", default="demo")
    parser.add_argument("--calibrate", type=Path, help="also compare both fitted to this text")
    options = parser.parse_args()
    godwit = options.build / "godwit"

    print("| Text | Schemes | Bits a weight | KL divergence | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.gguf"
        convert = [godwit, "convert", "-m", options.model, "-o"]
        rival.run(*convert, file)
        with rival.loaded(file) as model:
            weights = rival.library().llama_model_n_params(model)
        pairs = {}
        for kind, (scheme, flags) in SCHEMES.items():
            rival.run(*convert, file.with_name(scheme), *flags)
            pairs[f"{scheme} / {kind}"] = file.with_name(scheme), rival.quantised(file, kind)
        if options.calibrate:
            fitted, importance, packed = map(file.with_name, ("fitted", "im.gguf", "packed.gguf"))
            rival.run(*convert, fitted, "--calibrate", options.calibrate, "--bits", "4.5")
            rival.run("llama-imatrix", "-m", file, "-f", options.calibrate, "-o", importance)
            rival.run("llama-quantize", "--imatrix", importance, file, packed, "Q4_K_M")
            pairs["calibrated / Q4_K_M with an importance matrix"] = fitted, packed
        for text in options.texts:
            exact = log_probabilities(file, text.read_bytes())
            for name, (saved, packed) in pairs.items():
                rough = log_probabilities(packed, text.read_bytes())
                theirs = (np.exp(exact) * (exact - rough)).sum(axis=1).mean()
                evaluate = [godwit, "eval", "-m", saved, "-f", text, "--device", "cpu", "--json"]
                ours = json_from(*evaluate, "--kl", "--baseline", file)["kl_divergence"]
                bits = [8 * path.stat().st_size / weights for path in (saved, packed)]
                print(
                    f"| {text.name} | {name} | {bits[0]:.2f} / {bits[1]:.2f} "
                    f"| {ours:.2g} / {theirs:.2g} | {ours / theirs:.2f} |"
                )


if __name__ == "__main__":
    main()
