"""Times GPT-2, BERT-base and a Llama-style model on a GPU, beside eager PyTorch and torch.compile.

The models come from `transformers`, in bf16 with random weights. Each contestant runs in a process
of its own with empty caches, and its first call is the cold start. Outputs, and one training
step's gradients, are compared with an f32 run: the error may be at most twice eager's in bf16.

    python scripts/benchmark_models.py
    python scripts/benchmark_models.py --models gpt2 --contestants eager codegen-graphs --profile
    python scripts/benchmark_models.py --simulate nvidia    # Tiny models, no GPU and no times.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter

LENGTH = 512
LARGE_BATCH = {"gpt2": 32, "bert": 64, "llama": 16}
TRAINING_BATCH = 4
PEERS = ["compile", "reduce-overhead", "max-autotune"]
OURS = ["codegen", "codegen-graphs"]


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

    if contestant == "eager":
        return model
    if contestant in PEERS:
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


def measure(name, batch, training, contestant, simulate=None, profile=False, timer=milliseconds):
    import torch

    device = "cpu" if simulate else "cuda"
    with torch.device(device):
        model = make_model(name, tiny=bool(simulate)).bfloat16().train(training)
        tokens = torch.randint(model.config.vocab_size, (batch, 16 if simulate else LENGTH))
    reports = []
    run = prepare(model, contestant, {"simulate": simulate, "report": reports.append})
    eager = [tensor.clone() for tensor in step(model, model, tokens, training)]
    start = time.perf_counter()
    float(step(run, model, tokens, training)[0].flatten()[0])
    row = {"cold": time.perf_counter() - start}

    for _ in range(0 if simulate else 3):  # So that what is checked is what is replayed and timed.
        step(run, model, tokens.roll(1, 1), training)
    wide = copy.deepcopy(model).float()
    exact = step(wide, wide, tokens, training)
    row["error"] = error_ratio(step(run, model, tokens, training), eager, exact)
    del wide, exact, eager
    if profile:
        print(*reports, sep="\n", file=sys.stderr)
    if not simulate:
        row["ms"] = timer(lambda: step(run, model, tokens, training))
        times, counts = kernel_times(lambda: step(run, model, tokens, training))
        kernels = {kernel.name: kernel for report in reports for kernel in report.kernels}
        row["share"] = sum(times[name] for name in kernels) / times.total()
        if profile:
            print_profile(times, counts, kernels)
    return row


def measure_afresh(*case):
    with tempfile.TemporaryDirectory() as folder:
        caches = ("CODEGEN_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
        environment = os.environ | {cache: os.path.join(folder, cache) for cache in caches}
        command = [sys.executable, __file__, "--case", json.dumps(case)]
        printed = subprocess.check_output(command, env=environment, text=True)
    return json.loads(printed.splitlines()[-1])


def table_row(title, rows):
    """The cells, and the speed-up over the best peer if both sides ran."""
    cells = [f"{row['ms']:.2f}" if "ms" in row else "" for row in rows.values()]
    ours, peers = ([rows[c] for c in side if c in rows] for side in (OURS, PEERS))
    best = min(ours, key=lambda row: row.get("ms", 0), default={})
    speedup = min(row["ms"] for row in peers) / best["ms"] if peers and "ms" in best else None
    cells += [
        f"{speedup:.2f}x" if speedup else "",
        f"{best['share']:.0%}" if "share" in best else "",
        f"{best['cold']:.1f}" if best else "",
        f"{rows['compile']['cold']:.1f}" if "compile" in rows else "",
        f"{max(row['error'] for row in ours):.2f}" if ours else "",
    ]
    return f"| {title} | {' | '.join(cells)} |", speedup


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    everyone = ["eager", *PEERS, *OURS]
    parser.add_argument("--models", nargs="+", choices=LARGE_BATCH, default=list(LARGE_BATCH))
    parser.add_argument("--contestants", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--simulate", metavar="TARGET", help="check tiny models on the CPU")
    parser.add_argument("--profile", action="store_true", help="print reports and top kernels")
    parser.add_argument("--case", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        print(json.dumps(measure(*json.loads(options.case))))
        return 0

    contestants = ["codegen"] if options.simulate else options.contestants
    figures = ["Speed-up", "In our kernels", "Cold start, s", "compile's, s", "Error over eager's"]
    print(f"| Model | {' | '.join([*(f'{c}, ms' for c in contestants), *figures])} |")
    print("|---" * (1 + len(contestants) + len(figures)) + "|")
    run = measure if options.simulate else measure_afresh
    speedups, wrong = [], []
    for name in options.models:
        large = 3 if options.simulate else LARGE_BATCH[name]
        for batch, training in ((1, False), (large, False), (TRAINING_BATCH, True)):
            rows = {
                contestant: run(
                    name, batch, training, contestant, options.simulate, options.profile
                )
                for contestant in contestants
            }
            title = f"{name}, batch {batch}{', training' * training}"
            line, speedup = table_row(title, rows)
            print(line, flush=True)
            speedups += [speedup] if speedup and not training else []
            wrong += [f"{title} ({c})" for c in OURS if c in rows and rows[c]["error"] > 2]
    if speedups:
        print(f"\nInference, geometric mean: {statistics.geometric_mean(speedups):.2f}x")
    if wrong:
        print(f"\nWrong: {'; '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
