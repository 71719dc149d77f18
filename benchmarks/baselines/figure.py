"""Draw docs/performance.png from four tables of ratios in docs/performance.md.

Run ``python -m benchmarks.baselines.figure`` from the repository root.
"""

import re
from pathlib import Path

from matplotlib.figure import Figure

# The title of each panel, by the heading of its section.
TITLES = {
    "The same iterations": "Lloyd, vs. the fastest baseline",
    "The default fit": "Default fit",
    "Choosing initial centers": "kmeans_plusplus",
    "Predicting": "predict",
}


def main() -> None:
    page = Path("docs/performance.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^### (.*)\n([^#]*)", page, re.M))
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    for ax, (heading, title) in zip(figure.subplots(1, 4), TITLES.items(), strict=True):
        rows = re.findall(r"^\| (\w+) \|.* ([\d.]+)× \|", sections[heading], re.M)
        names, ratios = zip(*rows, strict=True)
        bars = ax.barh(names, [float(ratio) for ratio in ratios], color="#0072B2")
        ax.bar_label(bars, [f"{ratio}×" for ratio in ratios], padding=3)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(title=title, ylim=(len(names) - 0.4, -0.6), xticks=[])
        ax.margins(x=0.25)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Speedup; the last three panels are vs. scikit-learn", fontsize=10)
    figure.savefig("docs/performance.png", dpi=100)


if __name__ == "__main__":
    main()
