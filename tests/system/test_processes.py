"""Imports, fork, signals, Python threads, and sizes beyond 32-bit indices."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from processes import linux_only, run_script
from threadpoolctl import threadpool_limits

import fastkm
from fastkm import _core
from fastkm._runtime import config
from fastkm._runtime.interruption import decompose_interruptibly


def assert_interrupted(function):
    # A timer's thread can run only because the core has released the GIL.
    # There are two, because Python discards an exception that it raises inside a finalizer.
    timers = [threading.Timer(s, os.kill, (os.getpid(), signal.SIGINT)) for s in (0.2, 5)]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    for timer in timers:
        timer.start()
    with pytest.raises(KeyboardInterrupt):
        function()
    timers[-1].cancel()
    signal.signal(signal.SIGINT, previous)


def test_functions_do_not_import_optional_libraries():
    script = """
        fastkm.kmeans(fastkm.standardize(np.eye(3)), 2)
        fastkm.kmeans_plusplus(np.eye(3), 2)
        print({"sklearn", "scipy", "pandas", "tqdm"} & set(sys.modules))
    """
    assert run_script(script) == "set()"


@linux_only
def test_fit_works_after_nested_forks():
    script = """
        X = np.random.default_rng(0).normal(size=(50_000, 8))
        def fit():
            result = fastkm.kmeans(X, 20, max_iter=5, random_state=0, n_threads=2)
            return result.inertia, result.predict(X, n_threads=2).sum()
        expected = fit()
        for generation in range(2):
            if child := os.fork():
                failed = os.waitpid(child, 0)[1] != 0
                os._exit(failed or fit() != expected)
            assert fit() == expected
        print("done")
    """
    assert run_script(script) == "done"


@linux_only
def test_default_n_threads_follows_environment_and_affinity():
    print_n_threads = "print(fastkm._runtime.config.resolve_n_threads(None))"
    set_affinity = "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))});"

    assert run_script(print_n_threads, OMP_NUM_THREADS="1") == "1"
    assert run_script(set_affinity + print_n_threads) == "1"


def test_default_n_threads_follows_threadpoolctl():
    with threadpool_limits(1):
        assert config.resolve_n_threads(None) == 1


@linux_only
def test_small_fit_starts_no_threads():
    script = """
        before = len(os.listdir("/proc/self/task"))
        X = np.random.default_rng(0).random((150, 4))
        fastkm.kmeans(X, 8, n_threads=4).predict(X, n_threads=4)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_script(script) == "0"


@linux_only
def test_fits_start_each_thread_once():
    script = """
        X = np.random.default_rng(0).random((20_000, 64), np.float32)
        def get_threads_after_fit(n_threads):
            fastkm.kmeans(X, 40, max_iter=3, n_init=1, n_threads=n_threads)
            return set(os.listdir("/proc/self/task"))
        before = set(os.listdir("/proc/self/task"))
        threads = get_threads_after_fit(16)
        assert get_threads_after_fit(3) == get_threads_after_fit(16) == threads
        print(len(threads - before), fastkm._core.take_loop_statistics().n_threads_started)
    """
    assert run_script(script) == "15 15"


@linux_only
def test_workers_end_with_their_calling_thread():
    script = """
        import threading, time
        X = np.random.default_rng(0).random((20_000, 64), np.float32)
        before = os.listdir("/proc/self/task")
        caller = threading.Thread(target=lambda: fastkm.kmeans(X, 40, max_iter=2, n_threads=4))
        caller.start()
        caller.join()
        deadline = time.monotonic() + 30
        while os.listdir("/proc/self/task") != before and time.monotonic() < deadline:
            time.sleep(0.01)
        print(os.listdir("/proc/self/task") == before)
    """
    assert run_script(script) == "True"


@linux_only
def test_workers_use_all_cpus_if_openmp_binds_main_thread():
    script = """
        X = np.random.default_rng(0).random((20_000, 64), np.float32)
        before = set(os.listdir("/proc/self/task"))
        fastkm.kmeans(X, 40, max_iter=2, n_threads=2)
        (worker,) = set(os.listdir("/proc/self/task")) - before
        print(sorted(os.sched_getaffinity(int(worker))))
    """
    assert run_script(script, OMP_PROC_BIND="true") == str(sorted(os.sched_getaffinity(0)))


@linux_only
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize(("n", "n_threads"), [(100_000, 1), (100_000, 2), (300, 2)])
def test_sigint_interrupts_fit_and_next_fit_succeeds(init, n, n_threads):
    X = np.random.default_rng(0).random((n, 32), np.float32)

    assert_interrupted(
        lambda: fastkm.kmeans(X, n // 100, init=init, n_init=10**9, n_threads=n_threads)
    )

    oracles.assert_consistent(X[:200], fastkm.kmeans(X[:200], 3))


@linux_only
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # See the timers.
@pytest.mark.parametrize(
    "function",
    [
        lambda X: fastkm.silhouette_score(X, np.arange(len(X)) % 3),
        lambda X: fastkm.choose_k(X, range(2, 1000)),
        lambda X: fastkm.choose_k(X[:300], range(2, 250), indices="gap"),
    ],
)
def test_sigint_interrupts_silhouette_score_and_choose_k(function):
    X = np.random.default_rng(0).random((1_000_000, 8), np.float32)

    assert_interrupted(lambda: function(X))


@linux_only
def test_sigint_does_not_wait_for_large_decomposition():
    release, finished = threading.Event(), threading.Event()

    def decompose(_matrix):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # LAPACK ignores it too.
        release.wait(10)
        finished.set()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

    assert_interrupted(lambda: decompose_interruptibly(decompose, np.empty((600, 600))))

    assert not finished.is_set()
    release.set()


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("n_init", [1, 10**9])
def test_interpreter_exits_during_fit_in_daemon_thread(n_init, n_threads):
    script = f"""
        import threading, time
        X = np.random.default_rng(0).random((20_000, 8))
        def fit():
            while True:
                fastkm.kmeans(X, 20, n_init={n_init}, max_iter=3, n_threads={n_threads})
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        threading.Thread(target=fit, daemon=True).start()
        sys.modules["slow"] = SlowExit()
        time.sleep(0.05)
        print("done")
    """
    assert run_script(script) == "done"


def test_concurrent_fits_give_identical_results():
    X = np.random.default_rng(0).normal(size=(20_000, 20))

    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: fastkm.kmeans(X, 30, max_iter=9, random_state=0), range(8)))

    for fit in fits[1:]:
        oracles.assert_same_bits(fit, fits[0])


def test_threads_can_share_input_and_estimator():
    X = np.random.default_rng(0).normal(size=(5000, 20))
    model = fastkm.KMeans(30, max_iter=3, random_state=0).fit(X)
    tasks = [
        lambda: fastkm.KMeans(9, max_iter=5, random_state=1).fit_predict(X),
        lambda: fastkm.MiniBatchKMeans(9, max_iter=2, random_state=1).fit_predict(X),
        lambda: fastkm.silhouette_samples(X[:800], model.labels_[:800]),
        lambda: model.predict(X),
        lambda: model.predict(X[:1]),
        lambda: model.transform(X),
    ]
    expected = [task() for task in tasks]

    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda task: task(), tasks * 8))

    for result, expected_result in zip(results, expected * 8, strict=True):
        assert_array_equal(result, expected_result)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_read_only_memory_map_reaches_core_without_copy(dtype, order, tmp_path, monkeypatch):
    X = (np.random.default_rng(0).random((3000, 64)) * 255).astype(dtype, order=order)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = fastkm.kmeans(X, 8, random_state=0)
    received_blocks, fit = [], _core.fit
    monkeypatch.setattr(
        _core, "fit", lambda blocks, *rest: received_blocks.extend(blocks) or fit(blocks, *rest)
    )

    model = fastkm.KMeans(8, random_state=0, copy_x=False).fit(mapped)

    assert np.shares_memory(received_blocks[0], mapped)
    assert_array_equal(model.cluster_centers_, expected.centers)


@linux_only
def test_fit_handles_byte_offsets_beyond_int32(tmp_path):
    strided = np.memmap(tmp_path / "sparse_file", np.uint8, "w+", shape=(1100, 2**22))[:, :3]
    strided[:] = np.random.default_rng(0).integers(256, size=strided.shape)

    oracles.assert_same_bits(
        fastkm.kmeans(strided, 5, random_state=0),
        fastkm.kmeans(strided.copy(), 5, random_state=0),
    )


def test_fit_handles_element_count_beyond_int32():
    n, d = 2**21 + 1024, 1024
    steps = np.repeat(np.float32([0, 1]), [2**21, 1024])
    X = np.lib.stride_tricks.sliding_window_view(np.r_[steps, np.ones(d - 1, "f4")], d)

    result = fastkm.kmeans(X, 2, init=X[[0, -1]], max_iter=1)

    assert X.shape == (n, d)
    assert_array_equal(
        result.labels[-3000:], oracles.find_nearest_centers(X[-3000:], result.centers)
    )
    assert_array_equal(result.sizes, np.bincount(result.labels))
    assert result.centers[1].min() > 0.6


def test_fit_handles_n_rows_times_n_clusters_beyond_int32():
    k, size = 2**12, 2**7 + 1
    X = np.repeat(np.arange(k, dtype=np.float32), size)[:, np.newaxis]

    result = fastkm.kmeans(X, k, init=X[::size] + 0.25)

    assert len(X) * k > 2**31
    assert_array_equal(result.labels, X[:, 0])
    assert result.inertia == 0
