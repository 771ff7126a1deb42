"""Sets what Godwit's quantisation loses beside what llama.cpp's does, on a byte-level model.

    python bench/cpu_quality.py build TEXT...

It needs what cpu_speed.py does. Each engine is set against its own run of the 16-bit weights, so
rounded activations count.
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
    options = parser.parse_args()
    godwit = options.build / "godwit"

    print("| Text | Schemes | Bits a weight | KL divergence | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file, saved = Path(folder) / "model.gguf", Path(folder) / "model.godwit"
        rival.run(godwit, "convert", "-m", options.model, "-o", file)
        with rival.loaded(file) as model:
            weights = rival.library().llama_model_n_params(model)
        for text in options.texts:
            exact = log_probabilities(file, text.read_bytes())
            for kind, scheme, flags in SCHEMES[1:]:
                packed = rival.quantised(file, kind)
                rough = log_probabilities(packed, text.read_bytes())
                theirs = (np.exp(exact) * (exact - rough)).sum(axis=1).mean()
                evaluate = [godwit, "eval", "-m", file, "-f", text, "--device", "cpu", "--kl"]
                ours = json_from(*evaluate, "--json", *flags)["kl_divergence"]
                rival.run(godwit, "convert", "-m", file, "-o", saved, *flags)
                bits = [8 * path.stat().st_size / weights for path in (saved, packed)]
                print(
                    f"| {text.name} | {scheme} / {kind} | {bits[0]:.2f} / {bits[1]:.2f} "
                    f"| {ours:.2g} / {theirs:.2g} | {ours / theirs:.2f} |"
                )


if __name__ == "__main__":
    main()
