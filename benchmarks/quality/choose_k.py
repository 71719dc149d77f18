"""Measure how often `choose_k` with no range selects the true k, and its false positives.

Run ``python -m benchmarks.quality.choose_k [SUITE.npz]`` from the repository root. For each table
the suite has ``NAME:X``, and ``NAME:labels`` with a row of labels from 1 for each true partition.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from tabulate import tabulate

import fastkm

from ..support.labeled_tables import (
    is_recoverable,
    make_gaussian_mixture,
    make_noise,
    make_varied_clusters,
)
from ..support.timing import NamedRow

FIRST_SEED = 100_000  # The calibration uses lower seeds.
Instance = tuple[str, np.ndarray, list[int]]  # A name, the rows, and the correct values of k.


def read_suite(path: Path) -> Iterator[Instance]:
    with np.load(path) as suite:
        for name in (key.removesuffix(":X") for key in suite if key.endswith(":X")):
            yield name, suite[f"{name}:X"], suite[f"{name}:labels"].max(axis=1).tolist()


def score_instances(instances: Iterable[Instance], shows_misses: bool = False) -> dict[str, str]:
    outcomes = []
    for name, X, true_k_values in instances:
        vote = fastkm.choose_k(X)
        majority_k = max(vote.votes, key=vote.votes.__getitem__)
        outcomes.append(
            {
                "right": vote.best_k in true_k_values,
                "right or an alternative": not {vote.best_k, *vote.alternatives}.isdisjoint(
                    true_k_values
                ),
                "most votes": majority_k in true_k_values,
                "silhouette": vote.picks["silhouette"] in true_k_values,
                "has_structure": bool(vote.has_structure),
            }
        )
        if shows_misses and not (outcomes[-1]["right"] and vote.has_structure):
            print(f"{name}, {X.shape}, true k {true_k_values}: {vote.verdict}")
    return {name: format_rate([outcome[name] for outcome in outcomes]) for name in outcomes[0]}


def format_rate(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.1%})"


def score_groups(suite: Path | None, n_tables: int) -> Iterator[NamedRow]:
    if suite is not None:
        yield suite.name, score_instances(read_suite(suite), shows_misses=True)
    seeds = range(FIRST_SEED, FIRST_SEED + n_tables)
    mixtures = map(make_gaussian_mixture, seeds)
    varied = (table for table in map(make_varied_clusters, seeds) if is_recoverable(*table))
    for name, tables in {"Gaussian mixtures": mixtures, "varied clusters": varied}.items():
        yield name, score_instances((name, X, [labels.max() + 1]) for X, labels in tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", type=Path)
    parser.add_argument("--tables", type=int, default=200, help="of each generator")
    parser.add_argument("--noise-tables", type=int, default=800)
    arguments = parser.parse_args()
    rows = [
        {"tables": name} | rates for name, rates in score_groups(arguments.suite, arguments.tables)
    ]
    print(tabulate(rows, "keys", "github"))
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.noise_tables)
    positives = [bool(fastkm.choose_k(make_noise(seed)).has_structure) for seed in seeds]
    print(f"\nhas_structure on noise: {format_rate(positives)}")


if __name__ == "__main__":
    main()
