"""How the benchmarks time things, and say what they ran on."""

import os
import platform
import re
import time
from pathlib import Path
from statistics import median

import numba
import numpy as np
import threadpoolctl
import torch

from mien.nn.kernels.compiler import repeated
from mien.nn.kernels.products import multiply
from mien.nn.kernels.simd import LANES


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_turn(functions, rounds=5):
    """Each function's median seconds. They take turns, and each turn starts with a warm-up."""
    times = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            calls = int(0.05 / seconds(function)) + 1
            times[name] += [seconds(function) for _ in range(calls)]
    return {name: median(found) for name, found in times.items()}


def matrix_rates(size=1536):
    """FLOP/s of a square float32 product on torch's number of threads, by library."""
    a, threads = torch.randn(size, size), torch.get_num_threads()
    array, blocked, zeros = a.numpy(), a.to_mkldnn(), repeated(np.zeros(size, np.float32), size)
    products = {
        "mien": lambda: multiply(array, array, zeros, threads),
        "torch.mm": lambda: a @ a,
        "oneDNN": lambda: torch.nn.functional.linear(blocked, blocked),
        "numpy": lambda: array @ array,  # last, because its idle threads spin for a while
    }
    with threadpoolctl.threadpool_limits(threads, "blas"):
        return {
            name: 2 * size**3 / min(seconds(product) for _ in range(8))
            for name, product in products.items()
        }


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    blas = {
        f"{pool['internal_api']} {pool.get('architecture')}"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }
    forced = [f"{name}={value}" for name, value in os.environ.items() if "OPENBLAS" in name]
    return (
        f"{named[1] if named else platform.processor()}, {torch.get_num_threads()} threads,"
        f" vectors of {LANES} floats; torch {torch.__version__}, numba {numba.__version__}\n"
        f"BLAS: torch {re.search(r'BLAS_INFO=([^,]*)', torch.__config__.show())[1]};"
        f" numpy {', '.join(blas)}; set: {', '.join(forced) or 'nothing'}"
    )
