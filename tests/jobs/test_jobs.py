import os
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from jobs.clusters import TESTS, eventually
from jobs.sample_jobs import act, multiply

from mien.errors import MienError
from mien.jobs import Workers, map_jobs
from mien.jobs.local import Processes


@pytest.fixture(autouse=True)
def _importable_jobs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", TESTS)


def in_order(outcomes):
    return [outcome for _, outcome in sorted(outcomes, key=lambda pair: pair[0])]


@pytest.mark.parametrize("jobs", [1, 2])
def test_failures_and_warnings_reach_the_caller(jobs, caplog):
    first, refused, failed, _, last = in_order(
        map_jobs(act, [2, "refuse", "fail", "warn", 3], jobs=jobs)
    )
    assert (first, last) == (4, 9)
    assert isinstance(refused, MienError)
    assert isinstance(failed, KeyError)
    assert caplog.messages == ["3 values are odd."]


def test_a_dying_worker_costs_no_other_item(tmp_path):
    first, crashed, once, last = in_order(map_jobs(act, [2, "crash", tmp_path / "x", 3], jobs=2))
    assert (first, once, last) == (4, "second try", 9)
    assert "crashed or was killed" in str(crashed)


def test_workers_serve_several_maps_and_are_replaced_if_they_die_in_between():
    with closing(Workers(2, 1, None)) as workers:
        pids = set(in_order(workers.map(act, ["pid"] * 2)))
        assert set(in_order(workers.map(act, ["pid"] * 4))) == pids
        os.kill(pids.pop(), signal.SIGKILL)
        square, picky = in_order(workers.map(act, [3, "picky"]))
    assert square == 9
    assert "7: no copy" in str(picky)
    assert not psutil.pid_exists(pids.pop())


def test_ctrl_c_does_not_reach_a_worker_that_is_starting(monkeypatch, capfd):
    start = Processes._start

    def interrupted(self):
        start(self)
        os.kill([*self._workers.values()][-1].pid, signal.SIGINT)

    monkeypatch.setattr(Processes, "_start", interrupted)
    assert in_order(map_jobs(act, [2, 3], jobs=2)) == [4, 9]
    assert not capfd.readouterr().err


def test_no_items_give_nothing():
    assert list(map_jobs(act, [], jobs=2)) == []


def test_jobs_must_be_positive():
    with pytest.raises(MienError, match="--jobs is 0"):
        list(map_jobs(act, [1], jobs=0))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_a_script_that_has_no_main_guard(tmp_path, ending):
    script, pids = tmp_path / "script.py", tmp_path / "pids"
    pids.mkdir()
    script.write_text(
        "import signal\n"
        "from jobs.sample_jobs import linger\n"
        "from mien.jobs import map_jobs\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"list(map_jobs(linger, [{str(pids)!r}] * 3, jobs=2))\n"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) as parent:
        eventually(lambda: len(list(pids.iterdir())) == 2)
        parent.send_signal(ending)
        assert b"leaked" not in parent.stderr.read()

    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    workers = [int(path.name) for path in pids.iterdir()]
    assert len(workers) == 2
    assert eventually(lambda: not any(map(running, workers)))


def test_results_do_not_depend_on_where_they_ran(cluster):
    here = in_order(map_jobs(multiply, range(8), jobs=1))
    assert all(threads == {1} for _, threads in here)
    assert in_order(map_jobs(multiply, range(8), jobs=2)) == here
    assert in_order(map_jobs(multiply, range(8), cluster=cluster)) == here


def test_a_cluster_survives_killed_workers(cluster, tmp_path, caplog):
    items = [tmp_path / "x", "crash", "warn", "refuse", *range(6)]
    once, crashed, _, refused, *squares = in_order(map_jobs(act, items, cluster=cluster))
    assert squares == [0, 1, 4, 9, 16, 25]
    assert once == "second try"
    assert "crashed or was killed" in str(crashed)
    assert str(refused) == "No."
    assert "3 values are odd." in caplog.messages


def test_a_wrong_cluster_address_is_explained():
    with pytest.raises(MienError, match="No Dask scheduler answers at nonsense://127"):
        list(map_jobs(act, [1], cluster="nonsense://127.0.0.1"))
