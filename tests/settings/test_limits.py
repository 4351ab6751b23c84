import pytest

from stream_rec.process.limits import cpu_limit, memory_limit

VERSION_2 = {
    "proc/self/cgroup": "0::/pod/container\n",
    "sys/fs/cgroup/pod/container/memory.max": "max\n",
    "sys/fs/cgroup/pod/memory.max": "268435456\n",
    "sys/fs/cgroup/pod/container/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/pod/cpu.max": "max 100000\n",
}
VERSION_1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "268435456\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
}
UNLIMITED = VERSION_1 | {
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
}


def limits_under(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return memory_limit(root), cpu_limit(root)


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_tightest_container_limit_is_used(tmp_path, files):
    assert limits_under(tmp_path, files) == (256 << 20, 1)


def test_an_unlimited_container_gets_the_machine(tmp_path):
    machine = limits_under(tmp_path / "no-cgroups", {})
    assert limits_under(tmp_path, UNLIMITED) == machine
    assert 256 << 20 < machine[0] < 1 << 50
