"""Jobs and nvcc threads fit the processors and the memory that a build may use."""

import pytest

from polywheel._base.errors import ConfigError
from polywheel._compile.drivers.base import GIB
from polywheel._compile.drivers.nvcc import Nvcc
from polywheel._compile.model import SpeedSettings
from polywheel._compile.run.budget import Demand, allot
from polywheel._compile.run.machine import Machine, measure
from polywheel._compile.settings import speed

TORCH_CUDA = Demand(Nvcc.expected_memory("cuda", includes_framework=True), archs=7)
CGROUPS = {
    "v2, limited above": {
        "proc/self/cgroup": "0::/pod/build\n",
        "sys/fs/cgroup/pod/memory.max": 128 * GIB,
        "sys/fs/cgroup/pod/memory.current": 30 * GIB,
        "sys/fs/cgroup/pod/memory.stat": f"anon 1\ninactive_file {22 * GIB}\n",
        "sys/fs/cgroup/pod/cpu.max": "9550000 100000",
        "sys/fs/cgroup/pod/build/memory.max": "max",
        "sys/fs/cgroup/pod/build/cpu.max": "max 100000",
    },
    "v1, in a container": {
        "proc/self/cgroup": "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 128 * GIB,
        "sys/fs/cgroup/memory/memory.usage_in_bytes": 30 * GIB,
        "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {22 * GIB}\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 9550000,
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
    },
}


@pytest.mark.parametrize("layout", CGROUPS)
def test_cgroup_limits_bind(workspace, layout):
    workspace.write("proc/meminfo", f"MemTotal: 1 kB\nMemAvailable: {2 << 30} kB\n")
    assert measure(workspace.root, cpus=236) == Machine(236, 2048 * GIB)
    for name, text in CGROUPS[layout].items():
        workspace.write(name, str(text))
    assert measure(workspace.root, cpus=236) == Machine(96, 120 * GIB)


@pytest.mark.parametrize(
    ("machine", "sources", "jobs", "threads"),
    [
        (Machine(236, 128 * GIB), 400, 43, 1),
        (Machine(236, 128 * GIB), 10, 10, 4),
        (Machine(4, 16 * 10**9), 50, 4, 1),
        (Machine(4, 16 * 10**9), 1, 1, 4),
        (Machine(4, GIB), 50, 1, 1),
    ],
)
def test_jobs_and_threads_fit_with_headroom(machine, sources, jobs, threads):
    budget = allot(machine, [TORCH_CUDA] * sources, None, None)
    assert (min(budget.jobs, sources), budget.threads, budget.warning) == (jobs, threads, None)
    assert f"x {threads} nvcc thread" in budget.summary


def test_explicit_values_are_kept_with_a_warning():
    budget = allot(Machine(4, 16 * GIB), [TORCH_CUDA] * 50, 8, 7)
    assert (budget.jobs, budget.heavy_jobs, budget.threads) == (8, 8, 7)
    assert "may need 140.0 GiB" in budget.warning
    assert allot(Machine(4, 16 * GIB), [TORCH_CUDA] * 50, None, 2).jobs == 2


def test_small_jobs_run_beside_the_few_large_ones_that_fit():
    large, small = Demand(6 * GIB), Demand(GIB // 10)
    budget = allot(Machine(16, 16 * GIB), [large] * 5 + [small] * 100, None, None)
    assert (budget.jobs, budget.heavy_jobs) == (16, 2)
    assert budget.is_heavy(large) and not budget.is_heavy(small)


def test_variables_win_over_the_config_and_lose_to_a_flag(ctx):
    variables = {"MAX_JOBS": "3", "POLYWHEEL_PCH": "Off", "POLYWHEEL_UNITY": "yes"}
    ctx = ctx.with_env(variables | {"POLYWHEEL_COMPILER_CACHE": "SCCACHE"})
    assert speed(ctx, None, True, False, "auto") == SpeedSettings(3, False, True, "sccache")
    assert speed(ctx, 5).jobs == 5


@pytest.mark.parametrize("name", ["MAX_JOBS", "POLYWHEEL_PCH", "POLYWHEEL_COMPILER_CACHE"])
def test_an_unusable_variable_is_named(ctx, name):
    with pytest.raises(ConfigError, match=name):
        speed(ctx.with_env({name: "banana"}), None)
