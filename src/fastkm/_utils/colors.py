"""The clusters' colors, in plots and in HTML."""

# Okabe and Ito's colorblind-safe palette.
COLORS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555", "#C9BC1E"]


def get_cluster_color(cluster: int) -> str:
    return COLORS[cluster % len(COLORS)]
