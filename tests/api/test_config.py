"""The instruction set, thread count, CPU quota and plan override."""

import pytest

import fastkm
from fastkm import _core
from fastkm._runtime import config
from fastkm._runtime.cgroup import read_cpu_quota


def test_show_config_prints_forced_isa(each_isa, capsys):
    for isa in each_isa:
        fastkm.show_config()
        assert f"instruction set  {isa} " in capsys.readouterr().out


def test_kmeans_rejects_unsupported_isa(monkeypatch):
    monkeypatch.setenv("FASTKM_ISA", "mmx")

    with pytest.raises(ValueError, match=r"FASTKM_ISA is 'mmx'.*baseline"):
        fastkm.kmeans([[0]], 1)


def test_show_config_reports_missing_openmp(monkeypatch, capsys):
    monkeypatch.setattr(_core, "OPENMP", "")

    fastkm.show_config()

    assert "not linked" in capsys.readouterr().out


def test_cpu_quota_limits_only_default_n_threads(monkeypatch):
    monkeypatch.setattr(config, "_get_cpu_quota", lambda: 1)

    assert (config.resolve_n_threads(None), config.resolve_n_threads(3)) == (1, 3)


@pytest.mark.parametrize(
    ("cgroups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/not/mounted/here", {"cpu.max": "5000 100000"}, 1),
        (
            "3:cpuset:/x\n2:cpu,cpuacct:/job",
            {"cpu/job/cpu.cfs_quota_us": "400000\n", "cpu/job/cpu.cfs_period_us": "100000\n"},
            4,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_read_cpu_quota_returns_minimum_over_ancestors(cgroups, files, expected, tmp_path):
    tree = {"proc/self/cgroup": cgroups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert read_cpu_quota(tmp_path) == expected


@pytest.fixture
def get_active_plan(monkeypatch):
    """A function that runs a fit and returns the plan that it passed to `_core.Resources`."""
    make_resources, plans = _core.Resources, []

    def record_plan(*arguments):
        plans.append(arguments[-1])
        return make_resources(*arguments)

    def get_plan():
        fastkm.kmeans([[0], [1]], 1)
        return plans.pop()

    monkeypatch.setattr(_core, "Resources", record_plan)
    return get_plan


def test_each_plan_passes_every_override_to_core(each_plan, get_active_plan):
    n_overrides = 0
    for _, plan in each_plan:
        assert get_active_plan() is plan
        n_overrides += plan is not None

    assert n_overrides >= len(_core.ISAS) * len(_core.BoundStrategy.__members__)
    assert get_active_plan() is None


def test_override_plan_restores_previous_plan_on_exit_and_on_exception(get_active_plan):
    outer = _core.PlanOverride(_core.BoundStrategy.hamerly, _core.Precision.int16)
    inner = _core.PlanOverride(_core.BoundStrategy.elkan, _core.Precision.int8)

    with config.override_plan(outer):
        with config.override_plan(inner):
            assert get_active_plan() is inner
        assert get_active_plan() is outer
        with pytest.raises(KeyError), config.override_plan(inner):
            raise KeyError
        assert get_active_plan() is outer
    assert get_active_plan() is None
