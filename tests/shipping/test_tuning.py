"""Tuning, with the emulator for a GPU and made-up times."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from inputs.mutations import mutate_text
from support import ROOT, assert_right

import codegen
from codegen.gen.pipeline import lower
from codegen.gen.running import device
from codegen.gen.running.samples import random_inputs
from codegen.gen.running.simulation import Simulation
from codegen.gen.schedule import search
from codegen.gen.schedule.search import Scheduler
from codegen.gen.targets import find_target
from codegen.gen.tuning import bench, contest, tuner
from codegen.gen.tuning.choices import area_hash, candidates, describe, find_schedule
from codegen.ir.names import Namer

pytestmark = pytest.mark.filterwarnings("error::codegen.TuningWarning")

TARGET = find_target("nvidia")
SIZES = {"rows": 5000}


class Emulated:
    """The nth schedule of an area takes `times[n]`, and `faults[n]` changes what it returns."""

    target, name, device = TARGET, "an emulator", "cpu"

    def __init__(self, times, faults=None):
        self.times, self.faults = times, faults or {}
        self.plans, self.timed, self._latest = [], [], None

    def load(self, plans, seconds):
        self.plans = plans
        return [self._function(number, plan) for number, plan in enumerate(plans)]

    def _function(self, number, plan):
        fault = self.faults.get(number, lambda outputs: outputs)

        def run(*inputs):
            self._latest = number
            return fault(Simulation(plan, TARGET)(*inputs))

        return fault if isinstance(fault, Exception) else run

    def time_us(self, call):
        call()
        self.timed.append(self._latest)
        return self.times.get(self._latest, 10.0)


@pytest.fixture(autouse=True)
def few_schedules(monkeypatch):
    monkeypatch.setattr(contest, "_MOST_SCHEDULES", 4)


def sums(name="sums", x="x", op="exp"):
    b = codegen.Builder(name)
    return b.build(total=b.op(op, b.input(x, "f32[rows, 256]")).sum(0))


def tuned(graph, fake, **options):
    return codegen.tune(graph, sizes=SIZES, bench=fake, seconds=600, **options)


def tiles(plan):
    return [[[(a.tile, a.role) for a in s.axes] for s in k.sections] for k in plan.kernels]


@pytest.fixture
def file(tmp_path):
    tuned(sums(), Emulated({2: 5.0}), output=tmp_path / "tuning.json")
    return tmp_path / "tuning.json"


def test_the_fastest_schedule_is_the_one_built(tmp_path):
    graph, fake = sums(), Emulated({1: 8.0, 2: 5.0})
    (entry,) = tuned(graph, fake, output=tmp_path / "t.json").entries
    assert (entry.measured.untuned_us, entry.measured.tuned_us, entry.measured.tried) == (10, 5, 4)
    plan = lower(graph, TARGET, tuning=tmp_path / "t.json").plan.at(SIZES)
    assert tiles(plan) == tiles(fake.plans[2]) != tiles(fake.plans[0])
    inputs = random_inputs(graph, {"rows": 301})
    assert_right(graph, inputs, Simulation(plan, TARGET).run(inputs))


def test_a_gain_within_the_noise_changes_nothing():
    tuning = tuned(sums(), Emulated({1: 9.95}))
    assert codegen.emit(sums(), "nvidia", tuning=tuning) == codegen.emit(sums(), "nvidia")


def refuse_launch(outputs):
    raise RuntimeError("too many resources")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda y: y * 1.001, "elements of 'total' are wrong"),
        (lambda y: y.index_fill(0, torch.tensor([255]), torch.nan), "1 of the 256 elements"),
        (refuse_launch, "too many resources"),
        (codegen.CheckError("Triton rejects it"), "Triton rejects it"),
    ],
)
@pytest.mark.parametrize("op", ["exp", "sqrt"])
def test_a_faulty_schedule_is_never_timed(op, fault, cause):
    fake = Emulated({1: 1.0, 2: 5.0}, {1: fault})
    (entry,) = tuned(sums(op=op), fake).entries
    assert 1 not in fake.timed and entry.measured.tuned_us == 5
    assert [cause in reason for reason in entry.measured.rejected] == [True]


def test_timing_stops_before_the_limit(monkeypatch):
    fake = Emulated({1: 5.0, 3: 1.0})
    monkeypatch.setattr(contest, "time", SimpleNamespace(monotonic=lambda: 6.0 * len(fake.timed)))
    (entry,) = codegen.tune(sums(), sizes=SIZES, bench=fake).entries
    assert fake.timed == [0, 1] and entry.measured.tuned_us == 5


def test_twins_are_tuned_once_and_share_the_winner():
    b = codegen.Builder("layers")
    x, w = b.input("x", "f16[70, 256]"), b.input("w", "f16[256, 256]")
    for _ in range(3):
        x = b.relu(x @ w)
    graph, fake = b.build(y=x), Emulated({1: 5.0})
    fusion = codegen.FusionOptions(max_products=1)
    tuning = codegen.tune(graph, bench=fake, seconds=600, fusion=fusion)
    plan = lower(graph, TARGET, fusion, tuning=tuning).plan
    assert len(tuning.entries) == len({kernel.name for kernel in plan.kernels}) < len(plan.kernels)
    assert not [entry for entry in tuning.entries if entry.measured.rejected]
    inputs = [array / 8 for array in random_inputs(graph, {})]
    assert_right(graph, inputs, Simulation(plan, TARGET).run(inputs))


def thin_product():
    b = codegen.Builder("thin")
    return b.build(y=b.input("x", "bf16[128, 8192]") @ b.input("w", "bf16[8192, 256]"))


def two_sums():
    b = codegen.Builder("two")
    x, y = b.input("x", "f32[3000, 64]"), b.input("y", "f32[70000]")
    return b.build(total=x.square().sum() + y.square().sum())


@pytest.mark.parametrize("make", [sums, thin_product, two_sums])
def test_a_schedule_is_found_again_under_another_cost_model(make, monkeypatch):
    work = lower(make(), TARGET).launches[0].work
    scheduler, names = Scheduler(TARGET.machine, TARGET.fits), Namer(["rows"])
    wanted = [describe(schedule, work) for schedule in candidates(work, scheduler, names, 5)]
    assert len(wanted) >= 3 and max(map(len, wanted)) == 2
    honest = search.Schedule.time_us
    monkeypatch.setattr(search.Schedule, "time_us", lambda *args: 1 / honest(*args))
    other = replace(scheduler, machine=replace(TARGET.machine, launch_us=500.0))
    for description in wanted:
        assert find_schedule(description, work, other, names), description


def test_entries_follow_structure_and_not_names(file):
    renamed = sums("other", "y")
    plans = (lower(graph, TARGET, tuning=file).plan for graph in (sums(), renamed))
    assert tiles(next(plans)) == tiles(next(plans)) != tiles(lower(renamed, TARGET).plan)


def test_the_hash_is_the_same_in_every_process(monkeypatch):
    path = ROOT / "examples/linear_gelu.yaml"
    script = (
        "import sys, codegen\n"
        "from codegen.gen.pipeline import lower\n"
        "from codegen.gen.targets import find_target\n"
        "from codegen.gen.tuning.choices import area_hash\n"
        "print(area_hash(lower(codegen.load(sys.argv[1]), find_target('nvidia')).launches[0].work))"
    )
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == area_hash(lower(codegen.load(path), TARGET).launches[0].work)


def test_a_file_keeps_other_graphs_entries(file):
    for _ in range(2):
        tuned(sums("roots", op="sqrt"), Emulated({}), output=file)
    assert [entry.graph for entry in codegen.Tuning.read(file).entries] == ["sums", "roots"]
    assert codegen.emit(sums(), "nvidia", tuning=file) != codegen.emit(sums(), "nvidia")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schedule": [["grid 3 of 256"]]}, "is not one that this release offers"),
        ({"area": "0"}, "of sums matches no kernel"),
        ({"arch": "sm_80"}, "no entry is for sums on sm_90"),
    ],
)
def test_an_entry_that_no_longer_applies(change, message, file, cli, tmp_path):
    contents = json.loads(file.read_text())
    contents["entries"][0] |= change
    file.write_text(json.dumps(contents))
    codegen.save(sums(), graph := tmp_path / "g.yaml")
    result = cli("emit", graph, "-t", "nvidia", "--tuning", file)
    assert result.err.startswith(f"warning: {file}: ") and message in result.err
    assert (result.code, result.out) == (0, cli("emit", graph, "-t", "nvidia").out)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"\xff", "is not UTF-8"),
        (b"{", "is not a tuning file"),
        (b"\n", "is not a tuning file"),
        (b'{\n"entries": [],\n}', "trailing comma at line 3"),
        (b"[" * 100_000, "recursion limit"),
        (b'{"format": "codegen-tuning", "version": 2, "entries": []}', "(version: "),
    ],
)
def test_a_bad_file(content, message, cli, tmp_path):
    file = tmp_path / "t.json"
    if content:
        file.write_bytes(content)
    graph = ROOT / "examples/swiglu.yaml"
    for command in ["emit", "check", "verify"]:
        result = cli(command, graph, "-t", "nvidia", "--tuning", file)
        assert result.code == 2 and str(file) in result.err and message in result.err
    if content:
        assert message in cli("tune", graph, "-o", file).err and file.read_bytes() == content


def test_a_file_as_an_editor_saves_it(file):
    clean = codegen.emit(sums(), "nvidia", tuning=file)
    file.write_bytes(file.read_text().replace("  ", "\t").replace("\n", "\r\n").encode("utf-8-sig"))
    assert codegen.emit(sums(), "nvidia", tuning=file) == clean


def test_a_damaged_file_gives_right_kernels_or_a_message(file, recwarn):
    text, graph, bundles = file.read_text(), sums(), []
    for seed in range(60):
        file.write_text(mutate_text(text, random.Random(seed)))
        try:
            bundle = codegen.emit(graph, "nvidia", tuning=file)
        except codegen.ArgumentError as error:
            assert str(error).startswith(str(file))
            continue
        if bundle not in bundles:
            bundles.append(bundle)
            assert codegen.verify(graph, "nvidia", tuning=file, simulated=True).is_right
    assert bundles and recwarn


def test_the_command(cli, monkeypatch, tmp_path):
    codegen.save(sums(), graph := tmp_path / "g.yaml")
    command = "tune", graph, "--size", "rows=5000", "-o", tmp_path / "t.json"
    monkeypatch.setattr(device, "find_gpu", lambda target: None)
    assert "there is no nvidia GPU" in cli(*command).err
    assert "only nvidia and amd" in cli(*command, "-t", "ascend").err
    assert "must be positive" in cli(*command, "--seconds", "0").err
    assert not (tmp_path / "t.json").exists()
    monkeypatch.setattr(tuner, "Gpu", lambda target, arch: Emulated({1: 5.0}))
    assert "10.0 us untuned, 5.0 us tuned; 4 tried" in cli(*command, "--seconds", "600").out
    for name in ("check", "verify"):
        result = cli(name, graph, "-t", "nvidia", "--tuning", tmp_path / "t.json")
        assert (result.code, result.err) == (0, "")


def test_the_gpu_gets_each_schedule_with_its_binaries(monkeypatch):
    monkeypatch.setattr(device, "find_gpu", lambda target: "sm_90")
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a GPU")
    monkeypatch.setattr(bench, "load_launcher", lambda bundle: bundle)
    tuned(sums(), fake := Emulated({}))
    for bundle in bench.Gpu("nvidia", None).load(fake.plans, None):
        assert len(bundle.manifest.binaries) == len(bundle.kernels) > 0


def test_each_size_tunes_its_own_alternative(tmp_path):
    graph, file, fakes = sums(), tmp_path / "t.json", {}
    for rows in (6, 700, 6):
        fakes[rows] = fake = Emulated({1: 5.0})
        codegen.tune(graph, sizes={"rows": rows}, bench=fake, seconds=600, output=file)
    assert len(json.loads(file.read_text())["entries"]) == 2
    plan, untuned = lower(graph, TARGET, tuning=file).plan, lower(graph, TARGET).plan
    for rows, fake in fakes.items():
        assert tiles(plan.at({"rows": rows})) == tiles(fake.plans[1]) != tiles(fake.plans[0])
    assert tiles(plan.at({"rows": 10**6})) == tiles(untuned.at({"rows": 10**6}))
