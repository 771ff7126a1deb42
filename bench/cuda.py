"""Measures the CUDA tables of docs/performance.md, prints them, and draws their plot.

    python3 bench/cuda.py build/godwit

The rival's figures and the floors are those of an H100 80GB.
"""

import argparse
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).resolve().parent.parent
CELLS = ("1x1", "8x1", "32x1", "128x1", "512x1", "1024x1", "1x1024", "1x4096")
V6_SHAPE = "v6-1.6b"
BYTES_PER_SECOND = 3.24e12
FLOPS = 800e12
VOCABULARY = 65536
HEAD_SIZE = 64

Speeds = dict[str, dict[str, float]]  # Tokens/s, by the flags of a run and then by cell.


@dataclass(frozen=True)
class Model:
    shape: str
    layers: int
    width: int
    ranks: int  # Of the four low-rank products together.
    density: float
    rival: tuple[int, ...]  # Albatross's tokens/s in each cell.

    def floor(self, cell: str) -> float:
        """The tokens/s at which either the memory or the tensor cores would be full."""
        batch, tokens = map(int, cell.split("x"))
        rows = batch * tokens
        body = self.layers * self.width * (12 * self.width + 2 * self.ranks)
        head = VOCABULARY * self.width
        unread = self.layers * 4 * self.width**2 * (1 - self.density) ** rows
        state = batch * self.layers * self.width * HEAD_SIZE
        traffic = 2 * (body + head - unread + 2 * state)
        work = 2 * (rows * body + batch * head)
        return float(rows / max(traffic / BYTES_PER_SECOND, work / FLOPS))


MODELS = (
    Model("7.2b", 32, 4096, 832, 0.10, (255, 1130, 3980, 12300, 23600, 24100, 20800, 23100)),
    Model("1.5b", 24, 2048, 512, 0.14, (607, 2740, 9910, 31900, 66500, 79000, 46300, 46800)),
    Model("0.1b", 12, 768, 288, 0.14, (1290, 8520, 31600, 113000, 299000, 383000, 144000, 119000)),
)


class Bench:
    def __init__(self, binary: Path, store: Path | None) -> None:
        self.binary = binary
        self.store = store
        self.speeds: Speeds = json.loads(store.read_text()) if store and store.exists() else {}

    def __call__(self, shape: str, flags: str = "", cells: tuple[str, ...] = CELLS) -> list[float]:
        flags = f"--shape {shape} {flags}"
        if flags not in self.speeds:
            line = f"bench --device cuda --json --seconds 1 --cells {','.join(cells)}"
            output = subprocess.check_output([self.binary, *line.split(), *flags.split()])
            report = json.loads(output)["cells"]
            self.speeds[flags] = {cell["cell"]: cell["tokens_per_second"] for cell in report}
            if self.store:
                self.store.write_text(json.dumps(self.speeds, indent=1) + "\n")
        return [self.speeds[flags][cell] for cell in cells]


def figure(speed: float) -> str:
    return f"{float(f'{speed:.3g}'):,.0f}"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---|" + "--:|" * (len(header) - 1))
    print("\n".join(lines), end="\n\n")


def plot(speeds: dict[Model, list[float]]) -> str:
    """A panel for each model, whose bars are shares of the floor."""
    left, panel, full, top, line = 64, 270, 200, 58, 32
    ours, theirs, ink = "#1f6feb", "#b1bac4", "#24292f"
    width, bottom = left + panel * len(speeds), top + line * len(CELLS)
    parts = [f'<rect width="{width}" height="{bottom + 28}" fill="white"/>']

    def text(x: float, y: float, words: str, anchor: str = "start") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>')

    def bar(x: float, y: float, length: float, colour: str, words: str) -> None:
        parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="12" fill="{colour}"/>')
        text(x + length + 4, y + 10, words)

    bar(left, 10, 12, ours, "Godwit")
    bar(left + 80, 10, 12, theirs, "Albatross")
    text(left + panel, 20, "Tokens/s on an H100, with fp16 weights and no flags")
    for row, cell in enumerate(CELLS):
        text(left - 8, top + row * line + 16, cell, "end")
    for column, (model, measured) in enumerate(speeds.items()):
        x = left + column * panel
        text(x, top - 10, f"RWKV-7 {model.shape.upper()}")
        for share, words in ((0.0, "0"), (0.5, "50%"), (1.0, "floor")):
            parts.append(f'<path d="M{x + share * full} {top - 4}V{bottom}" stroke="#e1e4e8"/>')
            text(x + share * full, bottom + 16, words, "middle")
        for row, (cell, speed, rival) in enumerate(zip(CELLS, measured, model.rival, strict=True)):
            scale, y = full / model.floor(cell), top + row * line
            bar(x, y, speed * scale, ours, figure(speed))
            bar(x, y + 13, rival * scale, theirs, f"{rival:,}")
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 28}" '
        f'font-family="sans-serif" font-size="11" fill="{ink}">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binary", type=Path)
    parser.add_argument(
        "--speeds", type=Path, help="a JSON file to keep results in and resume from"
    )
    parser.add_argument("--plot", type=Path, default=ROOT / "docs/cuda-speed.svg")
    arguments = parser.parse_args()
    bench = Bench(arguments.binary.resolve(), arguments.speeds)

    speeds = {model: bench(model.shape) for model in MODELS}
    arguments.plot.write_text(plot(speeds))
    gains: dict[str, list[float]] = {"sm_90": [], "sm_80": []}
    for model, measured in speeds.items():
        common = bench(model.shape, "--cuda-arch 80")
        rows = []
        for cell, speed, other, rival in zip(CELLS, measured, common, model.rival, strict=True):
            gains["sm_90"].append(speed / rival)
            gains["sm_80"].append(other / rival)
            row = [cell, f"{rival:,}", f"**{figure(speed)}**", f"{speed / rival:.2f}×"]
            row += [f"{speed / model.floor(cell):.0%}", figure(other), f"{other / rival:.2f}×"]
            rows.append(row)
        names = ["Albatross", "Godwit", "Ratio", "Share of the floor", "Without sm_90", "Ratio"]
        print_table([model.shape.upper(), *names], rows)
    for path, ratios in gains.items():
        print(f"{path}: {min(ratios):.2f}× at least, {geometric_mean(ratios):.2f}× as a mean\n")

    dense = [bench(model.shape, "--density 0.5", ("1x1",)) for model in MODELS]
    print_table(
        ["Density 50%", *(model.shape.upper() for model in MODELS)],
        [["1x1", *(figure(speed) for (speed,) in dense)]],
    )
    print_table(["RWKV-6", *CELLS], [["1.6B", *map(figure, bench(V6_SHAPE))]])


if __name__ == "__main__":
    main()
