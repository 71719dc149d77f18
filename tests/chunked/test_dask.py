"""fastkm.dask.KMeans on a local cluster."""

import json
import os
import pickle
import subprocess
import sys
import zlib
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from distributed.utils import get_mp_context
from numpy.testing import assert_array_equal
from samples import KINDS, make_clusters, make_random_case, remove_values, split_randomly
from sklearn.exceptions import NotFittedError

import fastkm
from fastkm._chunked import dask_executor
from fastkm._chunked.checkpoint import Checkpoint
from fastkm._chunked.source import ChunkSource
from fastkm.dask import KMeans

pytestmark = pytest.mark.filterwarnings("ignore::fastkm.FewDistinctRowsWarning")

X = np.random.default_rng(0).normal(size=(30_000, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    # The cluster closes a killed worker permanently if it is restarting when this timeout expires.
    config = {"distributed.deploy.lost-worker-timeout": "1h"}
    if sys.platform == "linux":  # A restarted worker then need not import its libraries again.
        config["distributed.worker.multiprocessing-method"] = "forkserver"
    with dask.config.set(config):
        get_mp_context().set_forkserver_preload(["distributed", "dask.dataframe", "fastkm.dask"])
        with Client(**options, silence_logs=50) as client:
            client.amm.stop()  # The memory manager would drop the replicas of broadcast data.
            yield client


@pytest.fixture(autouse=True)
def _wait_for_two_workers(client):
    client.wait_for_workers(2, timeout=60)


@pytest.fixture(autouse=True)
def _keep_chunks_on_workers(monkeypatch):
    monkeypatch.setattr(dask_executor, "_MAX_GATHERED_VALUES", 0)


def to_dask_array(rows, n_parts=6, seed=0):
    return da.from_array(rows, ((*map(len, split_randomly(rows, n_parts, seed)),), *rows.shape[1:]))


def kill_worker_with_chunks(client, source):
    worker = min(min(client.who_has(source.executor._futures).values()))
    os.kill(client.run(os.getpid, workers=[worker])[worker], 9)


def assert_same_model(model, expected):
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert_array_equal(dask.compute(model.labels_)[0], expected.labels_, strict=True)
    for name in ("inertia_", "n_iter_", "stop_reason_", "n_features_in_"):
        assert getattr(model, name) == getattr(expected, name)


def test_missing_values_give_the_in_memory_fit():
    rows = X[:2000].copy()
    rows[1500:] = remove_values(rows[1500:], 0.3)
    options = {"init": X[:4], "max_iter": 3, "nan_policy": "omit"}
    expected = fastkm.KMeans(4, **options).fit(rows)

    model = KMeans(4, **options).fit(to_dask_array(rows))

    assert_same_model(model, expected)
    assert_array_equal(model.transform(rows).compute(), expected.transform(rows))
    assert model.score(to_dask_array(rows)) == pytest.approx(expected.score(rows))


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_fit_matches_in_memory_fit_for_any_chunks(kind, seed):
    rows, k, weights = make_random_case(kind, seed)
    options = {"init": rows[:k], "max_iter": 6}

    model = KMeans(k, **options).fit(
        to_dask_array(rows, seed=seed),
        sample_weight=None if weights is None else to_dask_array(weights, 4, 9),
    )

    assert_same_model(model, fastkm.KMeans(k, **options).fit(rows, sample_weight=weights))


@pytest.mark.parametrize("chunks", [-1, (4000, 2), 11_111])
def test_seeded_fit_matches_streamed_fit_for_any_chunks(chunks):
    options = {"n_clusters": 5, "random_state": 1, "max_iter": 8}

    model = KMeans(**options).fit(da.from_array(X, chunks))

    assert_same_model(model, fastkm.KMeans(**options).fit(fastkm.scan(X)))


@pytest.mark.parametrize("is_frame", [False, True])
def test_small_input_is_fitted_on_the_client(is_frame, monkeypatch):
    monkeypatch.undo()
    monkeypatch.delattr(dask_executor, "_map_worker_chunks")
    rows, options = X[:300].copy(), {"n_clusters": 3, "random_state": 0, "nan_policy": "omit"}
    rows[250, 1], weights = np.nan, np.arange(300) % 3 if is_frame else None
    array = da.from_array(rows, ((120, 0, 180), 3))
    collection = dd.from_dask_array(array) if is_frame else array.persist()

    model = KMeans(**options).fit(collection, sample_weight=weights)

    assert_same_model(model, fastkm.KMeans(**options).fit(fastkm.scan(rows), sample_weight=weights))
    with pytest.raises(ValueError, match=r"X contains NaN .* at row 250, column 1"):
        KMeans(3).fit(collection)


def test_tree_reduction_matches_in_memory_fit(client, monkeypatch):
    client.cluster.scale(3)
    client.wait_for_workers(3, timeout=60)
    monkeypatch.setattr("fastkm._chunked.dask_executor._FAN_IN", 2)
    workers = client.scheduler_info()["workers"]
    parts = [
        client.submit(np.copy, p, workers=[w]) for p, w in zip(np.split(X, 3), workers, strict=True)
    ]
    rows = da.concatenate([da.from_delayed(part, (10_000, 3), X.dtype) for part in parts])
    options = {"n_clusters": 4, "init": X[:4], "max_iter": 4}

    assert_same_model(KMeans(**options).fit(rows), fastkm.KMeans(**options).fit(X))


def test_fit_accepts_unknown_chunk_sizes():
    rows = da.from_array(X, (5000, 3))
    is_selected = (rows[:, 0] > 0) & (da.arange(len(X), chunks=5000) >= 5000)
    selected, options = X[is_selected.compute()], {"n_clusters": 3, "init": X[:3], "max_iter": 3}

    model = KMeans(**options).fit(rows[is_selected], sample_weight=rows[is_selected][:, 0])

    assert_same_model(model, fastkm.KMeans(**options).fit(selected, sample_weight=selected[:, 0]))


def test_data_frame_fit_keeps_column_names_and_returns_lazy_results():
    frame = pd.DataFrame(X, columns=list("abc")).assign(d=np.arange(len(X)) // 2500)
    dask_frame = dd.from_pandas(frame, npartitions=12)
    frame, dask_frame = frame[frame.d != 3], dask_frame[dask_frame.d != 3]
    options = {"n_clusters": 4, "init": frame[:4], "max_iter": 3}
    expected = fastkm.KMeans(**options).fit(frame, sample_weight=frame.d)

    model = KMeans(**options).fit(dask_frame, sample_weight=dask_frame.d)

    assert_same_model(model, expected)
    assert isinstance(model.labels_, dd.Series)
    assert_array_equal(model.feature_names_in_, list("abcd"))
    assert_array_equal(
        model.transform(dask_frame).compute(), expected.transform(frame), strict=True
    )
    assert model.score(dask_frame, sample_weight=dask_frame.d) == pytest.approx(
        -expected.inertia_, rel=1e-14
    )
    with pytest.raises(ValueError, match="should be 'a'"):
        model.predict(dask_frame[list("bacd")])


def test_transform_has_known_shape_and_dtype():
    model = KMeans(4, init=X[:4], max_iter=1)

    distances = model.fit_transform(to_dask_array(X))

    assert (distances.shape, distances.dtype) == ((len(X), 4), np.float32)
    assert_array_equal(distances.argmin(axis=1).compute(), model.fit_predict(X).compute())


@pytest.mark.parametrize("method_name", ["assign", "sum_cluster_costs"])
def test_fit_recovers_from_worker_failure(client, method_name, monkeypatch):
    original_method, calls = getattr(ChunkSource, method_name), []

    def kill_worker_once(self, *arguments):
        calls.append(self.state.n_iter)
        if len(calls) == (5 if method_name == "assign" else 2):
            kill_worker_with_chunks(client, self)
        return original_method(self, *arguments)

    options = {"n_clusters": 8, "init": X[:8], "max_iter": 10}
    monkeypatch.setattr(ChunkSource, method_name, kill_worker_once)

    assert_same_model(KMeans(**options).fit(to_dask_array(X)), fastkm.KMeans(**options).fit(X))
    assert len(calls) > (11 if method_name == "assign" else 2)


@pytest.mark.parametrize("broadcast", [False, True])
def test_worker_failure_raises_only_if_scattered_data_is_lost(client, broadcast, monkeypatch):
    assign, options = ChunkSource.assign, {"n_clusters": 8, "init": X[:8], "max_iter": 3}

    def kill_worker_once(self, *arguments):
        monkeypatch.undo()
        kill_worker_with_chunks(client, self)
        return assign(self, *arguments)

    monkeypatch.setattr(ChunkSource, "assign", kill_worker_once)
    parts = client.scatter(np.split(X, 4), broadcast=broadcast, hash=False)
    rows = da.concatenate([da.from_delayed(part, (7_500, 3), X.dtype) for part in parts])

    if broadcast:
        assert_same_model(KMeans(**options).fit(rows), fastkm.KMeans(**options).fit(X))
        return
    for _ in ("during the fit", "before the fit"):
        with pytest.raises(RuntimeError, match="worker died, it held scattered data"):
            KMeans(**options).fit(rows)


def test_weights_and_labels_stay_aligned_after_shuffle(tmp_path):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.random((6000, 19))).add_prefix("c").assign(g=rng.integers(50, size=6000))
    )
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path, write_index=False)
    dask_frame = dd.read_parquet(tmp_path).set_index("g")
    options = {"n_clusters": 3, "init": frame[["c0", "c1"]][:3], "max_iter": 2}
    expected = fastkm.KMeans(**options).fit(frame[["c0", "c1"]], sample_weight=frame.c2)

    model = KMeans(**options).fit(dask_frame[["c0", "c1"]], sample_weight=dask_frame.c2)

    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    labeled = dask_frame.assign(cluster=model.labels_).compute()
    assert_array_equal(labeled.cluster, expected.predict(labeled[["c0", "c1"]]))


def test_pickle_excludes_input_rows():
    model = KMeans(2, init=X[:2], max_iter=1).fit(to_dask_array(X))

    pickled = pickle.dumps(model)

    assert len(pickled) < 2000
    assert_array_equal(pickle.loads(pickled).predict(X).compute(), model.labels_.compute())


@pytest.mark.parametrize("name", ["X", "sample_weight"])
def test_recovery_rejects_chunk_with_one_different_value(client, name, monkeypatch):
    def change_one_value(chunk):
        chunk = chunk.copy()
        chunk.flat[4] = np.random.default_rng().random()
        return chunk

    assign = ChunkSource.assign

    def kill_then_assign(self, *arguments):
        monkeypatch.setattr(ChunkSource, "assign", assign)
        for pid in client.run(os.getpid).values():
            os.kill(pid, 9)
        return assign(self, *arguments)

    monkeypatch.setattr(ChunkSource, "assign", kill_then_assign)
    arguments = {"X": da.from_array(X, 5000), "sample_weight": da.ones(len(X), chunks=5000)}
    arguments[name] = arguments[name].map_blocks(change_one_value, dtype=arguments[name].dtype)

    with pytest.raises(ValueError, match=f"chunks of {name} gave different values"):
        KMeans(2, init=X[:2]).fit(**arguments)


def test_chunk_is_checksummed_once(monkeypatch):
    chunk = X.copy()
    fingerprint = dask_executor._compute_fingerprint(chunk)
    monkeypatch.delattr(dask_executor, "compute_checksum")

    dask_executor._check_fingerprints("X", [chunk], [fingerprint])

    key = id(chunk)
    del chunk
    assert key not in dask_executor._fingerprint_cache


def test_fit_on_standardized_rows_keeps_scaling():
    frame = pd.DataFrame(X[:900] * [1, 10, 100] + 500, columns=list("abc"))
    scaled, dask_frame = fastkm.standardize(frame), dd.from_pandas(frame, npartitions=3)
    options = {"n_clusters": 3, "init": scaled[:3], "max_iter": 3}
    expected = fastkm.KMeans(**options).fit(scaled)

    model = KMeans(**options).fit(scaled)

    assert_same_model(model, expected)
    for rows in (dask_frame, to_dask_array(frame.to_numpy()), frame, scaled):
        assert_array_equal(model.predict(rows).compute(), expected.labels_)
        assert_array_equal(model.transform(rows).compute(), expected.transform(scaled))
        assert model.score(rows) == pytest.approx(-expected.inertia_)
    with pytest.raises(ValueError, match="appears to be standardized"):
        model.predict(da.from_array(np.asarray(scaled))).compute()


@pytest.mark.parametrize("names", [list("abc"), [0, 1, 2], pd.date_range("2024", periods=3)])
@pytest.mark.parametrize("convert", [pd.DataFrame, partial(dd.from_pandas, npartitions=2)])
def test_reordered_columns_are_rejected(names, convert):
    frame = pd.DataFrame(X[:50], columns=names)
    reordered = frame.iloc[:, ::-1]
    model = KMeans(2, init=frame[:2], max_iter=1).fit(convert(frame))

    for method in (model.predict, model.transform, model.score, model.fit):
        with pytest.raises(ValueError, match="should be"):
            method(convert(reordered))


def test_index_column_is_not_a_feature():
    frame = pd.DataFrame(X[:50], columns=list("abc")).rename_axis("__null_dask_index__")

    model = KMeans(2, max_iter=1).fit(dd.from_pandas(frame.reset_index(), npartitions=2))

    assert_array_equal(model.feature_names_in_, list("abc"))
    assert len(model.labels_.compute()) == 50


def test_zero_threads_is_rejected():
    rows = to_dask_array(X)
    model = KMeans(2, init=X[:2], max_iter=1).fit(rows).set_params(n_threads=0)

    for method in (model.fit, model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match="n_threads"):
            method(rows)


def test_choose_k_accepts_dask_array():
    rows, _ = make_clusters(10 * np.eye(3), 100, 1)

    vote = fastkm.choose_k(to_dask_array(rows), range(2, 6))

    assert vote.best_k == 3
    assert vote.scores["ch"] == fastkm.choose_k(rows, range(2, 6)).scores["ch"]


def test_fit_and_predict_reject_invalid_input():
    rows = X.copy()
    rows[20_001, 2] = np.nan

    with pytest.raises(ValueError, match=r"NaN .* at row 20001, column 2"):
        KMeans(2).fit(to_dask_array(rows))
    with pytest.raises(ValueError, match=r"chunk 2 of X contains NaN .* at row 1, column 2"):
        KMeans(2, init=X[:2], max_iter=1).fit(X).predict(da.from_array(rows, 10_000)).compute()
    with pytest.raises(ValueError, match=r"-1\.0 at row 29999"):
        KMeans(2).fit(to_dask_array(X), sample_weight=to_dask_array(np.arange(len(X))[::-1] - 1))
    with pytest.raises(ValueError, match="sample_weight must have shape"):
        KMeans(2).fit(to_dask_array(X), sample_weight=da.ones(7))
    with pytest.raises(ValueError, match="must be 2-D"):
        KMeans(2).fit(da.ones(7))
    with pytest.raises(ValueError, match="empty"):
        KMeans(2).fit(da.ones((0, 2)))
    with pytest.raises(NotFittedError):
        KMeans(2).predict(to_dask_array(X))


NO_CLIENT_SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import dask.array as da, fastkm.dask, psutil
from fastkm._chunked.checkpoint import Checkpoint
from fastkm._chunked.source import ChunkSource

def record_listening_hosts(*source, **state):
    sockets = psutil.Process().net_connections()
    hosts.update(socket.laddr.ip for socket in sockets if socket.status == "LISTEN")

def fit(weights):
    model = fastkm.dask.KMeans(2, init=[[0], [1]], tol=0)
    return model.fit(da.arange(8, chunks=3)[:, None], sample_weight=weights).inertia_

hosts, ChunkSource.save_state = set(), record_listening_hosts
print(*ThreadPoolExecutor(2).map(fit, [None, 2 * da.ones(8)]), hosts - {"127.0.0.1"})
"""


def test_fit_without_client_listens_only_on_loopback(tmp_path):
    (tmp_path / "script.py").write_text(NO_CLIENT_SCRIPT)

    process = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True
    )

    assert process.stdout == "10.0 20.0 set()\n", process.stderr


def test_interrupted_fit_resumes_from_checkpoint_with_other_chunks(tmp_path, monkeypatch):
    def write_and_interrupt(self, state, write=Checkpoint.write):
        write(self, state)
        raise InterruptedError

    path, weights = tmp_path / "fit.ckpt", np.arange(len(X)) % 3.0
    options = {"n_clusters": 5, "random_state": 0, "max_iter": 3, "tol": 0}
    expected = fastkm.KMeans(**options).fit(fastkm.scan(X), sample_weight=weights)
    model = KMeans(**options, checkpoint=path)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "write", write_and_interrupt)
        with pytest.raises(InterruptedError):
            model.fit(to_dask_array(X), sample_weight=weights)
    with np.load(path) as arrays:
        parameters = json.loads(str(arrays["header"]))["job"]
    monkeypatch.delattr("fastkm._solvers.chunked._initialize_from_sample")

    model.fit(to_dask_array(X, 4, seed=1), sample_weight=weights)

    assert parameters["checksum of the rows"] == zlib.crc32(X.astype("<f8"))
    assert parameters["checksum of the weights"] == zlib.crc32(weights.astype("<f8"))
    assert_same_model(model, expected)
    assert not path.exists()


def test_find_nearest_centers_is_lazy_and_equals_the_search_in_memory(client):
    rows, model = X[:200], KMeans(5)
    model.cluster_centers_, model.n_features_in_ = X[-5:], 3
    expected = fastkm.Model(X[-5:]).find_nearest_centers(rows, 2)
    with_empty_chunk = da.from_array(rows, ((120, 0, 80), (2, 1)))

    for collection in (with_empty_chunk, dd.from_pandas(pd.DataFrame(rows), npartitions=3)):
        lazy = model.find_nearest_centers(collection, 2)

        assert [(type(array), array.shape[1]) for array in lazy] == [(da.Array, 2)] * 2
        for actual, expected_array in zip(dask.compute(*lazy), expected, strict=True):
            assert_array_equal(actual, expected_array, strict=True)
    with pytest.raises(ValueError, match="n_centers must be at most 5, got 6"):
        model.find_nearest_centers(with_empty_chunk, 6)


@pytest.mark.parametrize("is_series", [False, True])
def test_list_column_gives_the_model_of_its_array(is_series):
    rows = X[:300]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(pd.DataFrame({"v": list(rows)}), npartitions=3)
    data = frame["v"] if is_series else frame
    expected = fastkm.KMeans(3, init=rows[:3]).fit(rows)

    model = KMeans(3, init=rows[:3]).fit(data)

    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert_array_equal(model.labels_.compute(), expected.labels_)
    assert_array_equal(model.transform(data).compute(), expected.transform(rows), strict=True)
    assert is_series or model.feature_names_in_.tolist() == ["v[0]", "v[1]", "v[2]"]


def test_zero_row_with_weight_zero_is_labeled_under_cosine():
    rows = X[:300].copy()
    rows[200] = 0
    weights, options = rows.any(axis=1), {"init": rows[:3], "metric": "cosine"}

    model = KMeans(3, **options).fit(to_dask_array(rows), sample_weight=weights)

    assert_same_model(model, fastkm.KMeans(3, **options).fit(rows, sample_weight=weights))


@pytest.mark.parametrize(
    "options", [{"algorithm": "hierarchical"}, {"max_samples_per_cluster": 20}]
)
def test_fit_of_gathered_rows_matches_streamed_fit(options):
    weights = np.arange(len(X)) % 3

    model = KMeans(200, random_state=0, **options).fit(to_dask_array(X), sample_weight=weights)

    expected = fastkm.KMeans(200, random_state=0, **options)
    assert_same_model(model, expected.fit(fastkm.scan(X), sample_weight=weights))
