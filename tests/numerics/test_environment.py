"""Places where the package has to run: a read-only install, a CPU quota, and no GPU."""

import io
import os
from importlib.util import find_spec

import pytest
from joblib.externals.loky.backend import context
from numba.core import caching

from karyoflow import api
from karyoflow.errors import InputError
from karyoflow.numerics.jit import kernel
from karyoflow.numerics.parallel import available_cpus


def test_a_kernel_runs_where_no_folder_can_hold_its_cache(monkeypatch):
    def read_only(_):
        raise OSError("Read-only file system")

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert kernel(lambda value: value + 1)(1) == 2


def test_the_default_thread_count_keeps_within_a_control_groups_quota(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max")
    monkeypatch.setattr(context, "open", lambda *_: io.StringIO("300000 100000\n"), raising=False)
    assert available_cpus() == 3


def test_a_gpu_that_was_asked_for_and_is_missing_is_an_error_even_if_no_network_is_trained(tmp_path, monkeypatch):
    if find_spec("torch"):
        monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    (tmp_path / "counts.tsv").touch()
    with pytest.raises(InputError, match="A GPU was asked for"):
        api.cells(tmp_path / "counts.tsv", tmp_path / "out", device="cuda", epochs=0)
