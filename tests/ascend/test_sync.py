"""The synchronisation analysis, on worked examples and against the CPU model."""

from dataclasses import replace

import numpy as np
import pytest
from ascend.random_programs import MEMORY, random_program

from codegen.gen.targets.ascend.handwritten import (
    CORE,
    CORES,
    Element,
    Fractals,
    Matrix,
    Memory,
    Product,
    ProgramBuilder,
    Route,
    find_faults,
    source,
    synchronise,
)
from codegen.gen.targets.ascend.printing.kernel import kernel_text
from codegen.gen.targets.ascend.program import statements as s
from codegen.gen.targets.ascend.simulator import Launch, build
from codegen.ir.errors import ArgumentError, UnsupportedError

FLOAT = Element.FLOAT


def words(body):
    for statement in body:
        match statement:
            case s.Instruction(name):
                yield name.lower()
            case s.Let() | s.Write():
                yield "get" if isinstance(statement, s.Let) else "set"
            case s.Enqueue(tensor) | s.Dequeue(tensor) | s.Free(tensor):
                yield f"{type(statement).__name__.lower()}:{tensor.name}"
            case s.Barrier(pipe):
                yield pipe or "ALL"
            case s.SetFlag(flag) | s.WaitFlag(flag):
                sign = "+" if isinstance(statement, s.SetFlag) else "-"
                yield f"{sign}{flag.setter}_{flag.waiter}"
            case s.For():
                yield from ["[", *words(statement.body), "]"]
            case s.If():
                yield from ["(", *words(statement.body), "|", *words(statement.otherwise), ")"]


class Example(ProgramBuilder):
    """In `result`, +X_Y sets a flag, -X_Y waits for it, and a pipe's name is a barrier."""

    def __init__(self):
        super().__init__("example")
        self.x, self.y = self.global_tensor("x", FLOAT), self.global_tensor("y", FLOAT)
        self.n = self.size("n")
        self.p, self.q = self.buffer("p", FLOAT, 512), self.buffer("q", FLOAT, 512)

    def queued(self, name, route):
        return self.allocate(name, self.queue(f"{name}_queue", route, 2048), FLOAT)

    def exp(self, target, operand):
        self.call("Exp", target, operand, over=64)

    def result(self):
        program = synchronise(self.finish())
        assert find_faults(program) == []
        assert synchronise(program) == program
        *body, last = words(program.body)
        assert last == "ALL"
        return " ".join(body)


@pytest.fixture
def k():
    return Example()


def test_queues_order_copies_and_a_barrier_orders_vector_work(k):
    a, b, c = k.queued("a", Route.IN), k.queued("b", Route.IN), k.queued("c", Route.OUT)
    k.load(a, k.x, 64)
    k.load(b, k.x, 64)
    k.call("Mul", k.p, a, b, over=64)
    k.call("Add", c, k.p, a, over=64)
    k.store(k.y, c, 64)
    for tensor in (a, b, c):
        k.free(tensor)
    assert k.result() == (
        "load enqueue:a load enqueue:b dequeue:a dequeue:b mul V add enqueue:c dequeue:c store "
        "free:a free:b free:c"
    )


def test_queue_steps_stay_outside_loops(k):
    a, c = k.queued("a", Route.IN), k.queued("c", Route.OUT)
    k.load(a, k.x, 512)
    with k.loop("i", 8) as i:
        k.exp(c[i * 64], a[i * 64])
    with k.loop("j", 8) as j:
        k.store(k.y[j * 64], c[j * 64], 64)
    k.free(a)
    k.free(c)
    assert (
        k.result() == "load enqueue:a dequeue:a [ exp ] enqueue:c dequeue:c [ store ] free:a free:c"
    )


def test_a_tensor_written_in_a_loop_is_handed_over_after_it(k):
    c = k.queued("c", Route.OUT)
    with k.loop("i", 8) as i:
        k.exp(c[i * 64], k.p)
    k.store(k.y, c, 512)
    k.free(c)
    assert k.result() == "[ exp ] enqueue:c dequeue:c store free:c"


def test_a_scalar_read_waits_for_its_load_alone(k):
    k.load(k.p, k.x, 64)
    k.get("first", k.p)
    assert k.result() == "load +MTE2_S -MTE2_S get"


def test_an_update_in_place_needs_a_barrier_between_trips(k):
    a = k.queued("a", Route.IN)
    k.load(a, k.x, 64)
    with k.loop("i", k.n):
        k.exp(a, a)
    k.free(a)
    assert k.result() == "load enqueue:a dequeue:a [ V exp ] free:a"


def test_tensors_of_one_queue_may_be_read_in_the_opposite_order(k):
    queue = k.queue("inputs", Route.IN, 256)
    a, b = k.allocate("a", queue, FLOAT), k.allocate("b", queue, FLOAT)
    k.load(a, k.x, 64)
    k.load(b, k.x, 64)
    k.exp(k.p, b)
    k.exp(k.q, a)
    k.free(a)
    k.free(b)
    assert k.result() == "load load enqueue:b dequeue:b exp enqueue:a dequeue:a exp free:a free:b"


def test_a_tensor_that_nobody_reads_is_not_enqueued(k):
    a = k.queued("a", Route.IN)
    k.load(a, k.x, 64)
    k.free(a)
    assert k.result() == "load free:a"


def test_scalar_access_waits_for_the_pipe_on_the_other_side(k):
    k.load(k.p, k.x, 64)
    k.set(k.q, k.get("first", k.p))
    k.set(k.q[1], k.get("second", k.p[1]))
    k.store(k.y, k.q, 2)
    k.get("back", k.y)
    assert k.result() == (
        "load +MTE2_S -MTE2_S get set get set +S_MTE3 -S_MTE3 store +MTE3_S -MTE3_S get"
    )


def test_flags_are_hoisted_out_of_nested_scalar_loops(k):
    k.exp(k.p, k.p)
    with k.loop("i", 8) as i, k.loop("j", k.n) as j:
        k.set(k.q[i * 8 + j], k.get("value", k.p[j * 8 + i]))
    k.exp(k.q, k.q)
    assert k.result() == "exp +V_S -V_S [ [ get set ] ] +S_V -S_V exp"


def test_a_flag_is_set_early_and_awaited_late(k):
    k.load(k.p, k.x, 64)
    k.exp(k.q, k.q)
    k.exp(k.q[64], k.p)
    assert k.result() == "load +MTE2_V exp -MTE2_V exp"


def test_independent_work_and_disjoint_views_need_nothing(k):
    k.load(k.p, k.x, 64)
    k.exp(k.p[64], k.p[128])
    k.exp(k.q, k.p[128])
    k.store(k.y, k.p[192], 64)
    k.store(k.y[64], k.p[192], 64)
    assert k.result() == "load exp exp store store"


def test_writes_wait_for_earlier_reads_and_writes(k):
    k.store(k.y, k.p, 64)
    k.exp(k.p, k.q)
    k.load(k.q, k.y, 64)
    k.load(k.q[8], k.x, 8)
    # The load of y follows the store through the two flags, so it needs no MTE3_MTE2.
    assert k.result() == "store +MTE3_V -MTE3_V exp +V_MTE2 -V_MTE2 load MTE2 load"


def test_a_flag_across_trips_is_primed_and_drained(k):
    with k.loop("i", k.n) as i:
        k.load(k.p, k.x[i * 64], 64)
        k.store(k.y[i * 64], k.p, 64)
    assert k.result() == (
        "+MTE3_MTE2 [ -MTE3_MTE2 load +MTE2_MTE3 -MTE2_MTE3 store +MTE3_MTE2 ] -MTE3_MTE2"
    )


@pytest.mark.parametrize(("trips", "after"), [("n", "V exp"), (2, "exp")])
def test_a_barrier_in_a_loop_counts_only_if_the_loop_surely_runs(k, trips, after):
    k.exp(k.p, k.p)
    with k.loop("i", trips):
        k.exp(k.q, k.q)
    k.exp(k.p, k.p)
    assert k.result() == f"exp [ V exp ] {after}"


def test_both_arms_of_a_branch_reach_what_follows(k):
    with k.branch(k.n - 1):
        k.load(k.p, k.x, 64)
    with k.otherwise():
        k.exp(k.p, k.q)
    k.store(k.y, k.p, 64)
    assert k.result() == "( load | exp ) +V_MTE3 +MTE2_MTE3 -V_MTE3 -MTE2_MTE3 store"


@pytest.mark.parametrize(("side", "barrier"), [(48, "M "), (64, "")])
def test_only_small_products_need_a_barrier_to_accumulate(side, barrier):
    k = Example()
    k.block.clear()  # A cube core has no unified buffer.
    a, b, c = (k.buffer(m.name, FLOAT, 4096, m) for m in (Memory.L0A, Memory.L0B, Memory.L0C))
    k.call("Zero", a, over=Fractals(4))
    with k.loop("i", k.n) as i:
        k.call("Mmad", c, a, b, over=Product(side, side, 8, done=i))
    k.store(k.y, c, Matrix(side, side, side, side))
    assert k.result() == f"zero +MTE1_M -MTE1_M [ {barrier}mmad ] +M_FIX -M_FIX fixpipe"


def test_existing_barriers_are_replaced(k):
    k.exp(k.p, k.p)
    k.block += [s.Barrier(pipe) for pipe in ("V", "V", "MTE2", None, "V")]
    assert k.result() == "exp"


def test_barriers_of_different_pipes_do_not_absorb_each_other(k):
    k.exp(k.p, k.p)
    k.load(k.q, k.x, 64)
    k.exp(k.p, k.p)
    k.load(k.q, k.y, 64)
    k.exp(k.p, k.p)
    assert k.result() == "exp load V exp MTE2 load V exp"


def test_more_flags_than_event_ids_share_them(k):
    for part in range(12):
        k.load(k.p[part * 8], k.x, 8)
    for part in range(12):
        k.call("Exp", k.q[part * 8], k.p[part * 8], over=8)
    assert k.result().count("exp") == 12
    assert len(synchronise(k.finish()).flags) == 8


def test_queues_that_hold_every_event_id_are_refused(k):
    for name in "abcd":
        k.free(k.queued(name, Route.IN))
    k.exp(k.q, k.p)
    k.load(k.p, k.x, 64)
    with pytest.raises(UnsupportedError, match="V_MTE2 event ids"):
        k.result()


def test_queues_with_more_buffers_than_event_ids_are_refused(k):
    k.free(k.allocate("a", k.queue("many", Route.IN, 64, slots=9), FLOAT))
    with pytest.raises(UnsupportedError, match=r"V_MTE2 event id.* 1 too many"):
        k.result()


def test_the_checker_names_races_and_unpaired_flags(k):
    k.load(k.p, k.x, 64)
    k.exp(k.q, k.p)
    program = synchronise(k.finish())
    body = s.rewrite(program.body, lambda x: [] if isinstance(x, s.WaitFlag) else [x])
    assert find_faults(replace(program, body=body)) == [
        "flag 0 of MTE2_V is never awaited",
        "V races with MTE2 on p",
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda k: k.call("Neg", k.p, k.q, over=8), "no such instruction"),
        (lambda k: k.call("Exp", k.p[3], k.q, over=8), "does not start on 32 bytes"),
        (lambda k: k.call("Exp", k.p.reinterpret(Element.INT32), k.q, over=8), "not int32_t"),
        (lambda k: k.call("Add", k.p, k.q, 1.0, over=8), "where a scalar belongs"),
        (lambda k: k.call("Cast", k.p, k.q, over=8), "needs a mode"),
        (lambda k: k.load(k.x, k.p, 8), "wrong memory"),
        (lambda k: k.set(k.y, 1.0), "write global memory with store"),
        (lambda k: k.free(k.p), "free it once"),
        (lambda k: (k.queued("a", Route.IN), k.finish()), "never freed"),
        (lambda k: k.queue("q", Route.IN, 0), "at least one"),
        (lambda k: (k.buffer("c", FLOAT, 8, Memory.L1), k.finish()), "no unified buffer"),
        (lambda k: k.load(k.p, k.x, Matrix(16, 16, 16, 16)), "wrong memory"),
        (lambda k: k.load(k.queued("a", Route.A1), k.x, Matrix(2, 8, 65536, 16)), "65535 elements"),
        (lambda k: k.call("Zero", k.queued("a", Route.A2)[8], over=Fractals(1)), "on 512 bytes"),
    ],
)
def test_the_builder_refuses_mistakes(k, mistake, message):
    with pytest.raises(ArgumentError, match=message):
        mistake(k)


def test_a_program_that_overflows_the_chip_is_refused(k):
    k.buffer("large", FLOAT, 50000)
    with pytest.raises(UnsupportedError, match="needs 204096 of the unified"):
        source(k.finish())


def test_a_handwritten_kernel_runs():
    k = ProgramBuilder("scale")
    x, y, n = k.global_tensor("x", FLOAT), k.global_tensor("y", FLOAT), k.size("n")
    with k.loop("start", n, start=CORE * 1024, step=CORES * 1024) as start:
        count = k.let("count", (n - start).min(1024))
        tile, doubled = k.temporary("tile", FLOAT, 1024), k.temporary("doubled", FLOAT, 1024)
        k.load(tile, x[start], count)
        k.call("Muls", doubled, tile, 2.0, over=count)
        k.store(y[start], doubled, count)
    data = {"x": np.arange(9001, dtype=np.float32), "y": np.zeros(9001, np.float32)}
    kernel = build({"scale.cpp": source(k.finish())})
    kernel.run([Launch("scale", 2, ("x", "y", 9001))], data, outputs=["y"])
    np.testing.assert_array_equal(data["y"], 2 * data["x"])


@pytest.fixture(scope="module", params=[(300, False), (60, True)], ids=["vector", "cube"])
def programs(request):
    count, on_cube = request.param
    return [synchronise(random_program(seed, on_cube=on_cube)) for seed in range(count)]


def test_random_programs_are_free_of_races_in_the_model(programs):
    # One file compiles far sooner than many. Namespaces keep the helper functions apart.
    text = '#include "kernel_operator.h"\n' + "".join(
        f"namespace in_{p.name} {{\n{kernel_text(p)}}}\nusing in_{p.name}::{p.name};\n"
        for p in map(s.KernelProgram.of, programs)
    )
    launches = [
        Launch(program.name, 1, ("source", "memory", m, n))
        for program in programs
        for m, n in [(0, 0), (0, 3), (1, 2), (3, 0), (3, 3)]
    ]
    data = {name: np.ones(MEMORY, np.float32) for name in ("source", "memory")}
    report = build({"random.cpp": text}).run(launches, data, updated=["memory"])
    assert report.microseconds > 0
    assert [find_faults(program) for program in programs] == [[]] * len(programs)


def test_no_barrier_of_a_random_program_is_spare(programs):
    for program in programs[: len(programs) // 5]:
        for barrier in s.walk(program.body[:-1]):
            if isinstance(barrier, s.Barrier):
                body = s.rewrite(program.body, lambda x, cut=barrier: [] if x is cut else [x])
                assert barrier.pipe is not None
                assert find_faults(replace(program, body=body)), program
