#!/usr/bin/env bash
# Runs every GPU benchmark with the current Python, and rewrites docs/benchmarks.md from the results.
set -euo pipefail
cd "$(dirname "$0")/.."

python scripts/benchmark.py --tune --save docs/results/workloads.json
python scripts/benchmark.py --unseen --save docs/results/unseen.json
python scripts/benchmark_products.py --save docs/results/products.json
python scripts/benchmark_sizes.py --save docs/results/sizes.json
python scripts/benchmark_models.py --save docs/results/models.json
python scripts/write_benchmark_docs.py
