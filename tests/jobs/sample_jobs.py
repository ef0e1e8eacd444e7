"""Jobs for the tests, in a module that workers can import."""

import logging
import os
import signal
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from mien.errors import MienError


class PickyError(Exception):
    def __init__(self, code, text):
        super().__init__(f"{code}: {text}")


def act(item):
    """Square a number, or misbehave as a word or a path asks."""
    if item == "refuse":
        raise MienError("No.")
    if item == "fail":
        raise KeyError("bug")
    if item == "picky":
        raise PickyError(7, "no copy")
    if item == "pid":
        return os.getpid()
    if item == "warn":
        logging.getLogger("mien.sample").warning("%d values are odd.", 3)
        return None
    if item == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if isinstance(item, Path):
        if not item.exists():
            item.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "second try"
    return item**2


def multiply(seed):
    np.random.seed(seed)  # noqa: NPY002 - a process-wide seed, as torch's is
    time.sleep(0.01)
    matrix = np.random.rand(200, 200).astype(np.float32)  # noqa: NPY002
    threads = {pool["num_threads"] for pool in threadpool_info()}
    return (matrix @ matrix).tobytes(), threads


def linger(folder):
    (Path(folder) / str(os.getpid())).touch()
    time.sleep(600)
