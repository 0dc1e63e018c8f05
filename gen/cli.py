"""The `codegen` command. It exits with 0 if all is well, 1 if a check failed, 2 on bad input."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer

from ..ir.errors import ArgumentError, CodegenError, UnsupportedError
from ..ir.graph import Graph
from ..ir.names import printable
from . import api
from .atomic import replace_file
from .bundle import Bundle
from .bundle_folder import diff_bundle, read_bundle, write_bundle
from .fusion.profit import FusionOptions
from .importers import load
from .targets import TARGET_NAMES, uses_triton
from .tuning import SECONDS
from .tuning.file import Entry, TuningWarning

app = typer.Typer(
    help="Turn a tensor op graph into fused, readable kernels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_TARGET = typer.Option("--target", "-t", metavar="|".join(TARGET_NAMES), show_default=False)
GraphArgument = Annotated[
    str, typer.Argument(metavar="GRAPH", help="A .yaml, .json, .onnx or .pt2, or file.py:name.")
]
GraphOrBundle = Annotated[str, typer.Argument(metavar="GRAPH|DIR", help="A graph, or a bundle.")]
TargetOption = Annotated[str, _TARGET]
TuningOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Take schedules from what `tune` wrote.")
]
ArchOption = Annotated[
    str | None, typer.Option(help="By default sm_90, gfx942 or 910B1.", show_default=False)
]
SizeOption = Annotated[
    list[str] | None,
    typer.Option("--size", metavar="NAME=N", help="The value of a run-time size; repeatable."),
]
WithoutOption = Annotated[
    list[str] | None,
    typer.Option("--without-rule", metavar="RULE", help="Switch off a fusion rule; repeatable."),
]


@contextmanager
def _loaded(source: str) -> Iterator[Graph]:
    """Names the file in errors that later stages find in its graph."""
    graph = load(source)
    try:
        yield graph
    except UnsupportedError as error:
        raise UnsupportedError(f"{source}: {error}") from None


def _bundle(source: str, target: str | None, arch: str | None, *graph_options: object) -> Bundle:
    if not Path(source).is_dir():
        raise ArgumentError(f"{source} is not a bundle's folder; a graph needs --target")
    bundle = read_bundle(source)
    made = bundle.manifest
    if target not in (None, made.target) or (arch or made.arch).lower() != made.arch.lower():
        raise ArgumentError(f"{source} is a bundle for {made.target} {made.arch}")
    if any(graph_options):
        raise ArgumentError("--tuning and --without-rule are for a graph; a bundle runs as it is")
    return bundle


def _sizes(assignments: list[str] | None) -> dict[str, int]:
    sizes = {}
    for assignment in assignments or ():
        name, _, value = assignment.partition("=")
        if not value.strip().isdecimal():
            raise ArgumentError(f"--size {assignment}: write a name and a number, as in tokens=128")
        sizes[name.strip()] = int(value)
    return sizes


@app.command()
def emit(
    source: GraphArgument,
    target: TargetOption,
    arch: ArchOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The bundle's folder.")
    ] = None,
    diff: Annotated[
        bool, typer.Option("--diff", help="Write nothing; show how DIR differs, and exit 1 if so.")
    ] = False,
    without_rule: WithoutOption = None,
    tuning: TuningOption = None,
    triton: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="The Triton to write for, or `installed`; else 3.6."),
    ] = None,
    binaries: Annotated[
        bool, typer.Option("--binaries", help="Add compiled GPU kernels, to start with no Triton.")
    ] = False,
) -> None:
    """Write a bundle of kernels and host code, or print the kernels."""
    if diff and output is None:
        raise ArgumentError("--diff needs -o DIR, the bundle to compare with")
    if binaries and output is None:
        raise ArgumentError("--binaries needs -o DIR, the bundle to put them in")
    fusion = FusionOptions.without(without_rule or ())
    with _loaded(source) as graph:
        bundle = api.emit(
            graph, target, arch, fusion=fusion, tuning=tuning, triton=triton, binaries=binaries
        )
    if output is None:
        texts = (bundle.files[kernel.file] for kernel in bundle.manifest.distinct_kernels)
        sys.stdout.writelines("\n".join(texts).splitlines(keepends=True))
    elif not diff:
        write_bundle(bundle, output)
        print(f"wrote {', '.join(bundle.contents)} to {output}")
    elif lines := list(diff_bundle(bundle, output)):
        print("\n".join(lines))
        raise typer.Exit(1)


@app.command()
def check(
    source: GraphOrBundle,
    target: Annotated[str | None, _TARGET] = None,
    arch: ArchOption = None,
    without_rule: WithoutOption = None,
    tuning: TuningOption = None,
) -> None:
    """Compile the kernels with the real tools, and report what they use on the chip."""
    if target is None or Path(source).is_dir():
        bundle = _bundle(source, target, arch, without_rule, tuning)
    else:
        fusion = FusionOptions.without(without_rule or ())
        triton = "installed" if uses_triton(target) else None
        with _loaded(source) as graph:
            bundle = api.emit(graph, target, arch, fusion=fusion, tuning=tuning, triton=triton)
    for report in api.check(bundle):
        used = (f"{key.replace('_', ' ')} {value}" for key, value in report.resources.items())
        print(
            f"{report.kernel}: compiled for {bundle.manifest.arch} by {report.tool}",
            *used,
            sep="; ",
        )


@app.command()
def verify(
    source: GraphOrBundle,
    target: Annotated[str | None, _TARGET] = None,
    arch: ArchOption = None,
    size: SizeOption = None,
    seed: Annotated[int, typer.Option(min=0, help="For the random inputs.")] = 0,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Use the CPU even if there is a device.")
    ] = False,
    without_rule: WithoutOption = None,
    tuning: TuningOption = None,
) -> None:
    """Run the kernels against the reference: on the device if there is one, else simulated."""
    from .running.verification import verify, verify_bundle

    fusion, sizes = FusionOptions.without(without_rule or ()), _sizes(size)
    if target is None or Path(source).is_dir():
        bundle = _bundle(source, target, arch, without_rule, tuning)
        name, result = source, verify_bundle(bundle, sizes=sizes, seed=seed, simulated=simulate)
    else:
        with _loaded(source) as graph:
            name = printable(graph.name)
            result = verify(
                graph,
                target,
                arch,
                sizes=sizes,
                seed=seed,
                simulated=simulate,
                fusion=fusion,
                tuning=tuning,
            )
    print(f"{name}: {result.ran_on}", *(f"{k}={v}" for k, v in result.sizes.items()), sep=", ")
    for verdict in result.verdicts:
        outcome = "right" if verdict.is_right else "WRONG"
        errors = f"error {verdict.error:.3g}, allowed {verdict.allowed:.3g}"
        print(f"  {printable(verdict.output)}: {outcome}; {errors}")
    if result.not_run:
        print(f"  not run, since they are for other sizes: {', '.join(result.not_run)}")
    if not result.is_right:
        raise typer.Exit(1)


@app.command()
def explain(
    source: GraphArgument,
    target: TargetOption,
    arch: ArchOption = None,
    size: SizeOption = None,
    without_rule: WithoutOption = None,
    programs: Annotated[bool, typer.Option("--programs", help="List each kernel's steps.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    svg: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the graph, coloured by kernel.")
    ] = None,
) -> None:
    """Say what fused and why not, how each kernel is scheduled, and the bytes that it moves."""
    from .explain import explain as explain_graph

    fusion = FusionOptions.without(without_rule or ())
    with _loaded(source) as graph:
        found = explain_graph(graph, target, arch, sizes=_sizes(size), fusion=fusion)
    if svg is not None:
        replace_file(svg, found.svg().encode())
    print(found.model_dump_json(indent=2) if as_json else found.text(programs=programs).rstrip())


@app.command()
def bench(
    source: GraphArgument,
    target: TargetOption = "nvidia",
    arch: ArchOption = None,
    size: SizeOption = None,
    without_rule: WithoutOption = None,
    tuning: TuningOption = None,
) -> None:
    """Check the kernels on this machine's GPU, and time them."""
    from .running.benchmark import measure

    with _loaded(source) as graph:
        result = measure(
            graph, target, arch, _sizes(size), FusionOptions.without(without_rule or ()), tuning
        )
    print(
        f"{printable(graph.name)} on {result.device}",
        *(f"{k}={v}" for k, v in result.sizes.items()),
        sep=", ",
    )
    print(f"  device time  {result.device_us:9.1f} us, with a cold cache")
    print(f"  wall time    {result.wall_us:9.1f} us a call, in a row")
    print(f"  bandwidth    {result.bytes / result.device_us / 1e6:9.2f} TB/s of inputs and outputs")


@app.command()
def tune(
    source: GraphArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The winners.")],
    target: TargetOption = "nvidia",
    arch: ArchOption = None,
    size: SizeOption = None,
    without_rule: WithoutOption = None,
    seconds: Annotated[float, typer.Option(help="The most to spend on each kernel.")] = SECONDS,
) -> None:
    """Try schedules on this machine's GPU, check each, and save the fastest for --tuning."""
    from .tuning.tuner import tune

    def report(entry: Entry, took: float) -> None:
        found = entry.measured
        times = f"{found.untuned_us:.1f} us untuned, {found.tuned_us:.1f} us tuned"
        print(
            f"{printable(entry.subject)}: {times}; {found.tried} tried in {took:.1f} s", flush=True
        )
        for cause in found.rejected:
            print(f"  rejected: {cause}")

    fusion, sizes = FusionOptions.without(without_rule or ()), _sizes(size)
    with _loaded(source) as graph:
        tune(
            graph,
            target,
            arch,
            output=output,
            sizes=sizes,
            fusion=fusion,
            seconds=seconds,
            report=report,
        )
    print(f"wrote {output}")


@app.command()
def model(
    source: Annotated[
        str,
        typer.Argument(metavar="KERNEL|GRAPH", help="An AscendC .cpp or .asc file, or a graph."),
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(help="A kernel's: integers, and buffers as in:f32[64] or out:z.npy."),
    ] = None,
    kernel: Annotated[str | None, typer.Option(help="Which, if the file has several.")] = None,
    blocks: Annotated[int | None, typer.Option(min=1, help="How many; by default 1.")] = None,
    auto_sync: Annotated[
        bool, typer.Option("--auto-sync", help="Assume the compiler's --cce-auto-sync.")
    ] = False,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Write outputs here.")] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a timeline in Chrome's format.")
    ] = None,
    arch: Annotated[str | None, typer.Option(help="By default 910B1.")] = None,
    size: SizeOption = None,
) -> None:
    """Run Ascend kernels on the CPU model, which finds races and models their time."""
    from .targets.ascend import command

    if source.endswith(command.KERNEL_SUFFIXES):
        if size:
            raise ArgumentError("--size is for a graph; give a kernel its sizes as arguments")
        options = command.KernelOptions(kernel, blocks or 1, auto_sync, save)
        lines = command.model_kernel(Path(source), arguments or (), options, arch, trace)
    elif arguments or kernel or blocks or auto_sync or save:
        raise ArgumentError(
            "arguments, --kernel, --blocks, --auto-sync and --save are for a hand-written kernel, "
            f"in a file that ends in {', '.join(command.KERNEL_SUFFIXES)}"
        )
    else:
        with _loaded(source) as graph:
            lines = command.model_graph(graph, _sizes(size), arch, trace)
    print("\n".join(lines))


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _drop_unwritten_output() -> None:
    """Python would try it again at exit, and print a second error."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal may lack a name's letters; and a full disk must show before the exit.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with warnings.catch_warnings(action="always", category=TuningWarning):
            warnings.showwarning = _show_warning
            app(prog_name="codegen")
    except CodegenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except (OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        _drop_unwritten_output()
        sys.exit(2)
