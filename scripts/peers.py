"""torch.compile as the benchmark's peer, and worker processes that fill its caches beforehand."""

import logging
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import torch
from torch._inductor.runtime.benchmarking import benchmarker

_gpu_lock = None  # The workers share it.


def compile_peer(workload, peer):
    # A graph is already being replayed for the large rows, and cannot hold another.
    autotune = "max-autotune" if workload.group == "small" else "max-autotune-no-cudagraphs"
    torch.compiler.reset()
    mode = {"compile": "default", "max-autotune": autotune}[peer]
    return torch.compile(workload.fn, mode=mode, dynamic=False)


def fill_caches(workloads, peers, workers):
    """Compiles and autotunes side by side, so that this process has only to load the results."""
    context = multiprocessing.get_context("spawn")  # Importing Inductor starts CUDA, so no fork.
    # Products and long lists of arguments take longest, and so go first.
    order = sorted(
        workloads, key=lambda w: (w.group in ("stream", "reduce", "small"), -len(w.args))
    )
    with ProcessPoolExecutor(workers, context, _start_worker, (context.RLock(),)) as pool:
        jobs = [pool.submit(_fill, workload, peer) for workload in order for peer in peers]
        for job in jobs:
            if error := job.exception():
                print(f"a worker failed, so its peer compiles in turn: {error!r}", file=sys.stderr)


@contextmanager
def _alone_on_gpu():
    with _gpu_lock:
        yield
        torch.cuda.synchronize()


def autotune_alone(lock):
    """Autotuning times kernels, which means little unless it has the GPU to itself."""
    global _gpu_lock
    # It logs a traceback for each template that does not fit the GPU.
    logging.getLogger("torch._inductor.select_algorithm").setLevel(logging.CRITICAL)
    _gpu_lock = lock
    type(benchmarker).benchmark_gpu = _alone_on_gpu()(type(benchmarker).benchmark_gpu)


def _start_worker(lock):
    autotune_alone(lock)
    torch._inductor.config.compile_threads = 1


def _fill(workload, peer):
    with _alone_on_gpu():
        args = [arg.make("cuda") for arg in workload.args]
    compile_peer(workload, peer)(*args)
    del args
    torch.compiler.reset()
    torch.cuda.empty_cache()
