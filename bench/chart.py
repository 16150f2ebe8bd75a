"""Draws the README's chart from the results that the benchmarks wrote to one folder.

./dev python examples/requirements.txt -m bench.chart build/bench-results docs/performance.svg
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from bench import cases
from bench.streams import report as streams
from bench.targets import Figures

FASTER, SLOWER = "#1f77b4", "#d62728"


def speedups(folder: Path) -> dict[str, list[float]]:
    """For each comparison, the peer's time over tosavk's in each case that a peer can run."""
    fixed, dynamic, decoding = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("results", "streams", "decoding")
    )
    figures, fp16 = Figures(fixed["cases"]), [*cases.FP16_NETWORKS, *cases.HELD_OUT_NETWORKS]

    def over_llama_cpp(test: str) -> list[float | None]:
        return [row["tosavk"] / row["peer"] for row in decoding if row["test"].startswith(test)]

    def over_torch(names: list[str]) -> list[float | None]:
        return [figures.speedup(name, "compile") for name in names]

    rows = {
        "Requests of many shapes, with compiling\nover ONNX Runtime (CPU or WebGPU)": [
            streams.speedup(records, "tosavk") for records in dynamic.values()
        ],
        "FP16 networks\nover ncnn or ONNX Runtime (WebGPU)": [*map(figures.over_vulkan_peers, fp16)],
        "Language models, decoding\nover llama.cpp (Vulkan)": over_llama_cpp("decode"),
        "Language models, reading a prompt\nover llama.cpp (Vulkan)": over_llama_cpp("prompt"),
        "FP32 networks\nover torch.compile (CUDA)": over_torch(cases.FP32_NETWORKS),
        "FP16 networks\nover torch.compile (CUDA)": over_torch(fp16),
    }
    return {title: [ratio for ratio in ratios if ratio] for title, ratios in rows.items()}


def draw(rows: dict[str, list[float]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text and IDs repeat, so that the file is small and changes only with the figures.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tosavk", "font.size": 9})
    figure = Figure(figsize=(8, 0.7 + 0.5 * len(rows)), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.2)  # A viewer's font may be wider.
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1)
    for row, ratios in enumerate(rows.values()):
        for color, points in (FASTER, [r for r in ratios if r >= 1]), (SLOWER, [r for r in ratios if r < 1]):
            axes.plot(points, [row] * len(points), "o", color=color, alpha=0.5, markeredgewidth=0)
        mean = geometric_mean(ratios)
        axes.plot(mean, row, "|", color="black", markersize=14, markeredgewidth=2)
        axes.annotate(f"{mean:.3g}x", (mean, row), (3, 8), textcoords="offset points", weight="bold")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("tosavk's speed over the peer's. A dot is a case, and a bar the geometric mean.")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.6)
    axes.grid(axis="x", color="0.9")
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path, help="has results.json, streams.json and decoding.json")
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()
    draw(speedups(options.results), options.chart)


if __name__ == "__main__":
    main()
