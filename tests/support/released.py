"""The inputs of the files in tests/data that a released version wrote.

``python tests/support/released.py DIRECTORY`` writes those files with the installed version.
"""

import hashlib
import json
import pickle
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse

import fastkm
from fastkm._cli import main


def make_rows(n_rows, n_columns, dtype=np.float64):
    """Overlapping clusters. RandomState's uniform stream is the same on every platform."""
    rng = np.random.RandomState(n_rows + n_columns)
    centers = 2 * rng.rand(12, n_columns)
    noise = rng.rand(n_rows, n_columns) - rng.rand(n_rows, n_columns)
    return (centers[rng.randint(12, size=n_rows)] + noise).astype(dtype)


def make_frame():
    return pd.DataFrame(make_rows(60, 3), columns=["a", "b", "c"])


def make_public_objects():
    """One instance of each public class that can be pickled."""
    frame = make_frame()
    scaled = fastkm.standardize(frame)
    result = fastkm.kmeans(frame, 3, random_state=0, refine=False)
    return {
        "KMeansResult": result,
        "KMeans": fastkm.KMeans(3, random_state=0, refine=False).fit(frame),
        "MiniBatchKMeans": fastkm.MiniBatchKMeans(3, random_state=0).partial_fit(frame[:20]),
        "dask.KMeans": fastkm.dask.KMeans(3, random_state=0, refine=False).fit(frame.to_numpy()),
        "Standardized": scaled,
        "Model": fastkm.Model(result.centers, scaled.columns, scaled.mean, scaled.scale),
        "Vote": fastkm.choose_k(frame, range(2, 5), rule="majority"),
        "Comparison": fastkm.compare_methods(frame, range(2, 4), methods=["kmeans", "average"]),
        "Profile": fastkm.profile(frame, result.labels),
        "CrossTable": fastkm.crosstab(result.labels, frame["a"] > 1),
        "FewDistinctRowsWarning": fastkm.FewDistinctRowsWarning("text"),
    }


def make_seeded_fits():
    """For each algorithm and input kind, a function that returns a fit's centers and labels."""
    narrow, wide = make_rows(3000, 4), make_rows(2500, 70, np.float32)
    weights = np.random.RandomState(0).randint(4, size=3000) / 3
    csr = sparse.csr_array(np.where(wide > 2, wide, 0) + np.eye(70)[np.arange(2500) % 70])

    def run_kmeans(X, n_clusters, **options):
        result = fastkm.kmeans(X, n_clusters, random_state=7, refine=False, **options)
        sums = [result.inertia, result.between_ss, result.n_iter]
        return result.centers, result.labels, result.sizes, result.within_ss, sums

    def run_estimator(estimator, X, **options):
        model = estimator(9, random_state=7).fit(X, **options)
        return model.cluster_centers_, model.labels_, [model.inertia_]

    def run_seeding(X, **options):
        return fastkm.kmeans_plusplus(X, 40, random_state=7, **options)

    def run_streamed(X, n_clusters, **options):
        return run_kmeans(fastkm.scan(X), n_clusters, **options)

    return {
        "lloyd": partial(run_kmeans, narrow, 9),
        "lloyd, float32, 70 columns": partial(run_kmeans, wide, 40),
        "lloyd, weights": partial(run_kmeans, narrow, 9, sample_weight=weights),
        "lloyd, random init": partial(run_kmeans, narrow, 9, init="random", n_init=3),
        "hartigan": partial(run_kmeans, narrow, 9, algorithm="hartigan"),
        "cosine": partial(run_kmeans, wide, 9, metric="cosine"),
        "manhattan": partial(run_kmeans, narrow, 9, metric="manhattan", sample_weight=weights),
        "csr": partial(run_kmeans, csr, 9),
        "csr, cosine": partial(run_kmeans, csr, 9, metric="cosine"),
        "kmeans_plusplus": partial(run_seeding, wide),
        "kmeans_plusplus, csr": partial(run_seeding, csr, n_local_trials=3),
        "minibatch": partial(run_estimator, fastkm.MiniBatchKMeans, narrow, sample_weight=weights),
        "minibatch, csr": partial(run_estimator, fastkm.MiniBatchKMeans, csr),
        "streamed": partial(run_streamed, narrow, 9, sample_weight=weights),
        "streamed, sampled start": partial(run_streamed, make_rows(40_000, 4), 9),
        "dask": partial(
            run_estimator, partial(fastkm.dask.KMeans, refine=False), make_rows(40_000, 4)
        ),
    }


def compute_digest(arrays):
    content = b"".join(np.asarray(array).astype("<f8").tobytes() for array in arrays)
    return hashlib.sha256(content).hexdigest()[:16]


def compute_sampled_scores():
    """Indices on enough rows that each of them draws from its own random stream."""
    X = make_rows(51_000, 2)
    partitions = {k: np.minimum((X[:, 0] * k / 2).clip(0), k - 1).astype(int) for k in (2, 3)}
    vote = fastkm.score_partitions(X, partitions, indices=["silhouette", "cindex", "gap"])
    return {name: list(values.values()) for name, values in vote.scores.items()}


def write_checkpoint_input(directory):
    """Write a Parquet file, and return the arguments of a streamed fit of it."""
    path = directory / "rows.parquet"
    pd.DataFrame(make_rows(30_000, 3), columns=["a", "b", "c"]).to_parquet(path)
    return ["fit", str(path), "-k", "7", "--json", "--checkpoint", str(directory / "cli.npz")]


def write_files(directory):
    (directory / "pickles-0.1.0").mkdir()
    for name, instance in make_public_objects().items():
        (directory / "pickles-0.1.0" / f"{name}.pickle").write_bytes(pickle.dumps(instance, 5))
    results = {
        "fits": {name: compute_digest(run()) for name, run in make_seeded_fits().items()},
        "scores": compute_sampled_scores(),
    }
    (directory / "seeded-results.json").write_text(json.dumps(results, indent=2) + "\n")

    def stop_at_third_write(temporary, target):
        if Path(target).exists() and json.loads(str(np.load(target)["header"]))["n_iter"] == 2:
            raise KeyboardInterrupt
        temporary.rename(target)

    with patch.object(Path, "replace", stop_at_third_write), suppress(KeyboardInterrupt):
        main(write_checkpoint_input(directory))
    (directory / "rows.parquet").unlink()
    (directory / "cli.npz").rename(directory / "checkpoint-v1-cli.npz")


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
