"""Draws the README's picture of whole models and kernels, from the figures that are stored in docs/."""

import csv
import re
from pathlib import Path

from matplotlib.figure import Figure

from estoc._cli.benchmark.plots import draw_suites

DOCS = Path(__file__).parents[1] / "docs"


def ratios(table: str, suites: str, column: str = "ratio") -> list[float]:
    with (DOCS / table).open(newline="") as file:
        return [float(row[column]) for row in csv.DictReader(file) if re.fullmatch(suites, row["suite"])]


def main() -> None:
    panels = {
        "Whole models": {
            "enable, over eager PyTorch": ratios("models.csv", "eager", "enable"),
            "enable, over torch.compile": ratios("models.csv", "compiled", "enable"),
            "The backend, over torch.compile": ratios("models.csv", "compiled", "backend"),
        },
        "Matrix products": {
            "Dense, over untuned cuBLAS": ratios("h100.csv", "dense"),
            "1 to 64 tokens, over untuned cuBLAS": ratios("h100.csv", "decode"),
            "96 to 384 tokens, over tuned cuBLASLt": ratios("h100-rivals.csv", "mid"),
            "FP8, over cuBLASLt": ratios("h100.csv", "fp8"),
            "FP8 with block scales, over DeepGEMM": ratios("h100-rivals.csv", "fp8_block_.*"),
        },
        "Convolutions and their gradients, over cuDNN": {
            "ResNet-50, channels-last": ratios("h100.csv", "resnet50_.*"),
            "Other networks, channels-last": ratios("h100.csv", "vision_.*"),
            "3x3 depthwise": ratios("h100.csv", "depthwise_.*"),
            "ResNet-50, NCHW": ratios("h100-conv-kinds.csv", "nchw_.*"),
            "ResNeXt's small groups": ratios("h100-conv-kinds.csv", "small_groups_.*"),
            "3-D": ratios("h100-conv-kinds.csv", "conv3d_.*"),
        },
    }
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, height_ratios=[*map(len, panels.values())])
    for axes, (title, suites) in zip(column, panels.items(), strict=True):
        draw_suites(axes, suites)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_ylim(len(suites) - 0.5, -0.5)
        axes.set_title(title, loc="left", fontsize="medium")
    column[0].legend(loc="upper right")
    column[-1].set_xlabel("Speedup of each case on an H100")
    figure.savefig(DOCS / "overview.png")


if __name__ == "__main__":
    main()
