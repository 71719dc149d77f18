"""Plots of fastkm's results. Each draws on `ax`, or on a new figure, and returns the Axes."""

from ._choice import comparison, elbow, gap, indices, mean_silhouette, stability, support, votes
from ._clusters import profiles, silhouettes, steps
from ._dendrogram import dendrogram
from ._scatter import clusters, loadings

__all__ = [
    "clusters",
    "comparison",
    "dendrogram",
    "elbow",
    "gap",
    "indices",
    "loadings",
    "mean_silhouette",
    "profiles",
    "silhouettes",
    "stability",
    "steps",
    "support",
    "votes",
]
