"""Times GPT-2, BERT-base and a Llama-style model on a GPU, beside eager PyTorch and torch.compile.

The models come from `transformers`, in bf16 with random weights. Each contestant runs in a process
of its own with empty caches, and its first call is the cold start. Outputs, and one training
step's gradients, are compared with an f32 run: the error may be at most twice eager's in bf16.

    python scripts/benchmark_models.py --save results.json
    python scripts/benchmark_models.py --models gpt2 --contestants codegen-graphs --profile
    python scripts/benchmark_models.py --simulate nvidia    # Tiny models, no GPU and no times.
"""

import argparse
import copy
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from threading import BrokenBarrierError
from typing import NamedTuple

from write_benchmark_docs import MODEL_OURS, MODEL_PEERS, model_table

LENGTH = 512
LARGE_BATCH = {"gpt2": 32, "bert": 64, "llama": 16}
TRAINING_BATCH = 4
TRAINED = ("reduce-overhead", "codegen-graphs")
COLD = ("compile", "codegen")  # Their cold starts are compared.
_CORES_FOR_COLD_START = 4

_gpu = _all_compiled = None  # A lock and a barrier, which the processes of a wave share.


class Case(NamedTuple):
    name: str
    batch: int
    training: bool
    contestant: str

    @property
    def title(self):
        return f"{self.name}, batch {self.batch}{', training' * self.training}"


def make_model(name, tiny):
    import torch
    import transformers as hf

    small = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4, "vocab_size": 99}
    size = small if tiny else {}
    torch.manual_seed(0)
    if name == "gpt2":
        dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
        ends = {"bos_token_id": 0, "eos_token_id": 0}
        return hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False, **dropout, **ends, **size))
    if name == "bert":
        dropout = dict.fromkeys(["hidden_dropout_prob", "attention_probs_dropout_prob"], 0.0)
        width = 128 if tiny else 3072
        return hf.BertForMaskedLM(hf.BertConfig(intermediate_size=width, **dropout, **size))
    # TinyLlama's shape, with 1.1 billion parameters.
    size = size or {"num_hidden_layers": 22, "hidden_size": 2048, "num_attention_heads": 32}
    width, groups = (176, 2) if tiny else (5632, 4)
    config = hf.LlamaConfig(
        use_cache=False, intermediate_size=width, num_key_value_heads=groups, **size
    )
    return hf.LlamaForCausalLM(config)


def prepare(model, contestant, options):
    import torch

    import codegen

    if contestant in MODEL_PEERS:
        return torch.compile(model, mode=None if contestant == "compile" else contestant)
    options = {"cuda_graphs": contestant == "codegen-graphs", **options}
    return torch.compile(model, backend=codegen.torch_backend, options=options)


def step(run, model, tokens, training):
    """The logits, or the gradients."""
    import torch

    if not training:
        with torch.no_grad():
            return [run(tokens).logits]
    model.zero_grad()
    run(tokens, labels=tokens).loss.backward()
    return [parameter.grad for parameter in model.parameters() if parameter.grad is not None]


def error_ratio(results, eager, exact):
    """The worst tensor's error over eager's. Norms, as the largest of a billion errors is luck."""
    import torch

    def errors(tensors):
        pairs = zip(tensors, exact, strict=True)
        return torch.stack([(tensor.float() - wanted).norm() for tensor, wanted in pairs])

    rounding = torch.stack([wanted.norm() for wanted in exact]) * 2.0**-9
    # A gradient that is zero but for rounding, such as a key bias's, is judged by the others.
    floor = rounding + rounding.median() * 0.1
    return float((errors(results) / (errors(eager) + floor)).nan_to_num(nan=torch.inf).max())


def milliseconds(call):
    """Wall time for each of many calls in a row, host work included."""
    import torch

    def mean(count):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start) / count

    count = max(3, int(100 / mean(3)))
    return statistics.median(mean(count) for _ in range(5))


def kernel_times(call):
    """Microseconds by kernel. Where two overlap, the time counts for the one that began first."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    events = (e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA)
    times, counts, busy_until = Counter(), Counter(), 0
    for event in sorted(events, key=lambda event: event.time_range.start):
        times[event.name] += max(event.time_range.end - max(event.time_range.start, busy_until), 0)
        counts[event.name] += 1
        busy_until = max(busy_until, event.time_range.end)
    return times, counts


def print_profile(times, counts, kernels):
    for name, spent in times.most_common(16):
        types = " ".join(a.type for a in kernels[name].arguments) if name in kernels else ""
        print(f"{spent:9.0f} us {counts[name]:4} x {name[:70]} {types[:300]}", file=sys.stderr)


def measure(case, simulate=None, profile=False):
    import torch

    name, batch, training, contestant = case
    with torch.device("cpu" if simulate else "cuda"):
        model = make_model(name, tiny=bool(simulate)).bfloat16().train(training)
        tokens = torch.randint(model.config.vocab_size, (batch, 16 if simulate else LENGTH))
    reports = []
    run = prepare(model, contestant, {"simulate": simulate, "report": reports.append})

    def call(compiled=run):
        return step(compiled, model, tokens, training)

    with _gpu or nullcontext():  # Loads CUDA's libraries, which is no part of a cold start.
        float(call(model)[0].flatten()[0])
        torch.cuda.empty_cache()
    start = time.perf_counter()
    float(call()[0].flatten()[0])
    row = {"cold": time.perf_counter() - start}
    if _all_compiled:
        torch.cuda.empty_cache()
        with suppress(BrokenBarrierError):
            _all_compiled.wait()
    with _gpu or nullcontext():
        for _ in range(0 if simulate else 3):  # So that what is checked is what is replayed.
            step(run, model, tokens.roll(1, 1), training)
        if contestant in MODEL_OURS:
            wide = copy.deepcopy(model).float()
            exact = step(wide, wide, tokens, training)
            eager = [tensor.clone() for tensor in call(model)]
            row["error"] = error_ratio(call(), eager, exact)
            del wide, exact, eager
        if not simulate:
            row |= _timings(call, model, reports, profile)
            torch.compiler.reset()
            torch.cuda.empty_cache()
    return row


def _timings(call, model, reports, profile):
    row = {"ms": milliseconds(call)}
    if reports or profile:
        times, counts = kernel_times(call)
        kernels = {kernel.name: kernel for report in reports for kernel in report.kernels}
        row["share"] = sum(times[name] for name in kernels) / times.total()
        row["eager"] = milliseconds(lambda: call(model))
    if profile:
        print(*reports, sep="\n", file=sys.stderr)
        print_profile(times, counts, kernels)
    return row


def _join_wave(gpu, all_compiled):
    global _gpu, _all_compiled
    _gpu, _all_compiled = gpu, all_compiled


def _measure_afresh(case, profile):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for tool in ("CODEGEN", "TORCHINDUCTOR", "TRITON"):
            os.environ[f"{tool}_CACHE_DIR"] = str(Path(folder, tool.lower()))
        try:
            if case.contestant == "max-autotune":
                from peers import autotune_alone

                autotune_alone(_gpu)
            return measure(case, profile=profile)
        except BaseException:
            _all_compiled.abort()  # The others must not wait for it.
            raise


def _run_wave(cases, profile):
    """They compile side by side, and then each is checked and timed with the GPU to itself."""
    context = multiprocessing.get_context("spawn")
    shared = context.RLock(), context.Barrier(len(cases))
    with ProcessPoolExecutor(len(cases), context, _join_wave, shared) as pool:
        jobs = {case: pool.submit(_measure_afresh, case, profile) for case in cases}
        for case, job in jobs.items():
            print(case.title, case.contestant, job.exception() or job.result(), file=sys.stderr)
            if not job.exception():
                yield case, job.result()


def _waves(cases):
    """Cold starts that are compared get cores of their own, and both sides share a wave."""
    cores = len(os.sched_getaffinity(0))
    cold = [case for case in cases if case.contestant in COLD]
    others = [case for case in cases if case not in cold and case.contestant != "max-autotune"]
    tuned = [case for case in cases if case.contestant == "max-autotune"]
    for kind, size in ((cold, cores // _CORES_FOR_COLD_START), (others, 9), (tuned, 6)):
        size = max(1, min(size, cores))
        yield from (kind[start : start + size] for start in range(0, len(kind), size))


def _parse():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    everyone = [*MODEL_PEERS, *MODEL_OURS]
    parser.add_argument("--models", nargs="+", choices=LARGE_BATCH, default=list(LARGE_BATCH))
    parser.add_argument("--contestants", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    parser.add_argument("--simulate", metavar="TARGET", help="check tiny models on the CPU")
    parser.add_argument("--profile", action="store_true", help="print reports and top kernels")
    return parser.parse_args()


def main():
    options = _parse()
    cases = [
        Case(name, batch, training, contestant)
        for name in options.models
        for batch, training in (
            (1, False),
            (3 if options.simulate else LARGE_BATCH[name], False),
            (TRAINING_BATCH, True),
        )
        for contestant in (["codegen"] if options.simulate else options.contestants)
        if options.simulate or not training or contestant in TRAINED
    ]
    rows = {case.title: {} for case in cases}
    if options.simulate:
        for case in cases:
            rows[case.title][case.contestant] = row = measure(case, options.simulate)
            print(f"{case.title}: {row['error']:.2f} times eager's error")
    else:
        from benchmark import save

        for wave in _waves(cases):
            for case, row in _run_wave(wave, options.profile):
                rows[case.title][case.contestant] = row
            save(options.save, rows)
        print(model_table(rows))
    found = [rows[case.title].get(case.contestant) for case in cases]
    return 0 if all(row and row.get("error", 0) <= 2 for row in found) else 1


if __name__ == "__main__":
    sys.exit(main())
