"""`compare` and `tune` give the same wherever their runs are made."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from distributed import Client
from jobs.clusters import eventually
from toy import quick, toy_corpus

import mien

CALLS = {
    "compare": partial(mien.compare, models=["hgmn", "caf"], seeds=4, settings=quick("hgmn")),
    "tune": partial(mien.tune, model="early", trials=12, settings={"epochs": 6, "hidden_size": 4}),
}
FILES = {"compare": ["predictions.csv", "table.csv"], "tune": ["trials.csv", "config.toml"]}


def written(name, folder):
    return [(folder / file).read_text() for file in FILES[name]]


@pytest.mark.parametrize("name", CALLS)
def test_a_cluster_that_loses_a_worker_gives_the_local_results(name, cluster, tmp_path):
    corpus, here, there = toy_corpus(), tmp_path / "here", tmp_path / "there"
    CALLS[name](corpus, output=here, jobs=1)
    with Client(cluster, set_as_default=False) as client, ThreadPoolExecutor() as pool:
        client.wait_for_workers(2)
        workers = client.run(os.getpid)
        spread = pool.submit(CALLS[name], corpus, output=there, cluster=cluster)
        assert eventually(lambda: any(there.glob("runs/*.npz")))
        held = client.processing()
        os.kill(workers[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)
        assert not spread.done()
        spread.result()
    assert written(name, there) == written(name, here)


def test_local_processes_give_this_ones_results(tmp_path):
    corpus = toy_corpus("frame")
    for jobs in (1, 2):
        mien.compare(corpus, ["caf"], output=tmp_path / str(jobs), settings=quick("caf"), jobs=jobs)
    assert written("compare", tmp_path / "2") == written("compare", tmp_path / "1")
