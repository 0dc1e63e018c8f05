"""Each fault that the CPU model reports, beside the nearest kernel that is right."""

import pytest
from ascend.model_kernels import Kernels

from codegen.ir.errors import CheckError

KERNELS = Kernels()
LOAD, STORE = "DataCopy(a, x, 64);", "DataCopy(z, a, 64);"
FILL, USE = "Duplicate(a, 1.f, 64);", "Abs(b, a, 64);"
GET, SET = "a.GetValue(0);", "a.SetValue(0, 1.f);"
READY = "DataCopy(a, x, 1024); ALL;"

# (earlier, the sync that it needs, later, whether the compiler's auto-sync supplies it)
HAZARDS = [
    (LOAD, "MTE2_V", USE, False),
    (LOAD, "MTE2_MTE3", STORE, False),
    (LOAD, "MTE2_S", GET, True),
    (f"{LOAD} SYNC(MTE2_S);", "MTE2_MTE3", STORE, True),
    (LOAD, "PIPE_MTE2", "DataCopy(a[56], y, 8);", False),
    (FILL, "PIPE_V", USE, True),
    (USE, "PIPE_V", FILL, True),
    (FILL, "PIPE_V", "Duplicate(a, 2.f, 1);", True),
    (USE, "PIPE_V", "Exp(a, a, 64);", True),
    (FILL, "V_MTE3", STORE, False),
    (FILL, "V_S", GET, True),
    (USE, "V_MTE2", LOAD, False),
    (USE, "V_S", "CreateVecIndex(a, 0.f, 64);", True),
    (STORE, "MTE3_V", FILL, False),
    (STORE, "MTE3_MTE2", "DataCopy(b, z, 8);", False),
    (STORE, "MTE3_S", "z.GetValue(0);", True),
    (STORE, "PIPE_MTE3", "DataCopy(z[63], a, 8);", False),
    (SET, "S_V", USE, True),
    (SET, "S_MTE3", STORE, True),
    (GET, "S_MTE2", LOAD, True),
]


def hazard(earlier, sync, later, automatic):
    statement = f"PipeBarrier<{sync}>();" if sync.startswith("PIPE") else f"SYNC({sync});"
    racy, ordered = (
        KERNELS.add(f"{READY}\n{earlier} // earlier\n{between}\n{later} // later")
        for between in ("", statement)
    )
    return pytest.param(racy, ordered, sync, automatic, id=f"{sync}-{later.split('(')[0]}")


@pytest.mark.parametrize(("racy", "ordered", "sync", "automatic"), [hazard(*h) for h in HAZARDS])
def test_race_names_both_lines_and_the_remedy(racy, ordered, sync, automatic):
    earlier, later = (KERNELS.line_of(racy, f"// {which}") for which in ("earlier", "later"))
    message = rf"^cases.cpp:{later}: race: .* at cases.cpp:{earlier} .*{sync}"
    with pytest.raises(CheckError, match=message):
        KERNELS.run(racy)
    KERNELS.run(ordered)
    if automatic:
        KERNELS.run(racy, auto_sync=True, updated=["z"])
    else:
        with pytest.raises(CheckError, match=message):
            KERNELS.run(racy, auto_sync=True, updated=["z"])


IN = "TQue<TPosition::VECIN, 1> q; pipe.InitBuffer(q, 2, 256); auto u = q.AllocTensor<T>();"
BITS = "auto m = t.ReinterpretCast<uint8_t>();"
OFFSETS = "auto o = t.ReinterpretCast<uint32_t>();"
SELECT = "Select(d, m, a, 0.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);"
CLEAN = "DataCacheCleanAndInvalid<T, CacheLine::SINGLE_CACHE_LINE>(z);"
FAULTS = [
    # Flags and barriers.
    ("race", f"SetFlag<HardEvent::MTE2_V>(0); {LOAD} WaitFlag<HardEvent::MTE2_V>(0); {USE}"),
    ("race", f"{FILL} SYNC(V_MTE3); {USE}"),
    ("deadlock", "SetFlag<HardEvent::V_S>(0); WaitFlag<HardEvent::V_S>(1);"),
    ("flag set twice", "SetFlag<HardEvent::V_S>(0); SetFlag<HardEvent::V_S>(0);"),
    (
        "flag set twice",
        "for (int i = 0; i < 2; ++i) SetFlag<HardEvent::V_S>(pipe.FetchEventID(HardEvent::V_S));",
    ),
    ("flag set twice", f"{IN} q.FreeTensor(u); SYNC(V_MTE2);"),
    ("unpaired flag", "SetFlag<HardEvent::V_S>(0);"),
    ("reserved event id", "SetFlag<HardEvent::V_S>(EVENT_ID6);"),
    ("out of event ids", "for (int i = 0; i < 9; ++i) pipe.AllocEventID<HardEvent::V_S>();"),
    ("event misuse", "pipe.ReleaseEventID<HardEvent::V_S>(0);"),
    ("illegal barrier", "PipeBarrier<PIPE_S>();"),
    # Queues and buffers.
    ("deadlock", f"{IN} q.AllocTensor<T>(); q.AllocTensor<T>();"),
    ("queue misuse: DeQue", f"{IN} q.DeQue<T>();"),
    ("queue misuse: EnQue exceeds", f"{IN} q.EnQue(u); q.EnQue(q.AllocTensor<T>());"),
    ("queue misuse: EnQue has no matching", f"{IN} q.EnQue(u);"),
    ("queue misuse: EnQue is given", f"{IN} q.EnQue(a);"),
    ("queue misuse: FreeTensor", f"{IN} q.FreeTensor(u); q.FreeTensor(u);"),
    ("queue misuse: Abs reads a tensor after", f"{IN} q.FreeTensor(u); Abs(a, u, 8);"),
    ("queue misuse: AllocTensor", "TQue<TPosition::VECIN, 1> q; q.AllocTensor<T>();"),
    ("use a TBuf", "TQue<TPosition::VECCALC, 1> q; pipe.InitBuffer(q, 1, 32);"),
    ("race.*MTE2_MTE3", f"{IN} DataCopy(u, x, 8); q.EnQue(u); DataCopy(z, q.DeQue<T>(), 8);"),
    (
        "out of event ids",
        "TQue<TPosition::VECIN, 1> q; pipe.InitBuffer(q, 9, 32); "
        "for (int i = 0; i < 9; ++i) { auto u = q.AllocTensor<T>(); q.FreeTensor(u); }",
    ),
    ("too many buffers", "TBuf<> more[61]; for (auto& one : more) pipe.InitBuffer(one, 32);"),
    ("UB overflow: InitBuffer", "TBuf<> big; pipe.InitBuffer(big, 176 * 1024 + 1);"),
    ("UB overflow: Select", f"TBuf<> big; pipe.InitBuffer(big, 168 * 1024 + 1); {BITS} {SELECT}"),
    ("second TPipe", "TPipe another;"),
    ("unbound tensor", "LocalTensor<T> none; Abs(a, none, 8);"),
    ("unbound tensor", "GlobalTensor<T> none; DataCopy(a, none, 8);"),
    # Addresses and parameters.
    ("misaligned", "Abs(b, a[1], 8);"),
    ("misaligned", "DataCopy(a[4], x, 8);"),
    ("misaligned", "DataCopyPad(z, a, {1, 6, 0, 0, 0});"),
    ("misaligned", "BlockReduceSum(d[4], a, 1, 64, 1, 1, 8);"),
    ("misaligned", f"{OFFSETS} Duplicate(o, 2u, 8); VBAR; Gather(d, a, o, 0, 8);"),
    ("out of bounds.*4096-byte buffer", "Abs(b, a[8], 1024);"),
    ("out of bounds.*4096-byte buffer", "a.GetValue(1024);"),
    ("out of bounds.*4096-byte buffer", "ReduceMax(d, a, t[1016], 1024);"),
    ("out of bounds", f"{OFFSETS} Duplicate(o, 4096u, 8); VBAR; Gather(d, a, o, 0, 8);"),
    ("out of bounds.*of x, which has 4096", "DataCopy(a, x[1020], 8);"),
    ("out of bounds.*bytes -4 to 28 of x", "x.SetGlobalBuffer((T*)gx - 1); DataCopy(a, x, 8);"),
    ("out of bounds.*SetGlobalBuffer", "x.SetGlobalBuffer((T*)gx, 7); DataCopy(a, x, 8);"),
    ("read-only buffer", f"{READY} DataCopy(y, a, 8);"),
    ("repeatTime 256", "Duplicate(a, 0.f, 8, 256, 1, 0);"),
    ("mask 65", "Duplicate(a, 0.f, 65, 1, 1, 8);"),
    ("repeat stride of 256", "Duplicate(a, 0.f, 64, 1, 1, 256);"),
    ("count -1", "Abs(b, a, -1);"),
    ("blockCount 4096", "DataCopy(a, x, DataCopyParams{4096, 1, 0, 0});"),
    ("rightPadding 9", "DataCopyPad(a, x, {1, 4, 0, 0, 0}, {true, 0, 9, 0.f});"),
    ("shift of 33", f"{OFFSETS} ShiftLeft(o, o, 33u, 8);"),
    # Aliasing.
    ("illegal aliasing.*partly", "Abs(a[8], a, 64);"),
    ("illegal aliasing.*earlier repeat", "Abs(a[64], a, 128);"),
    ("illegal aliasing.*earlier repeat", "Add(a, a, b, 64, 2, {1, 1, 1, 0, 0, 8});"),
    ("illegal aliasing.*earlier repeat", "WholeReduceSum(a[64], a, 64, 2, 1, 1, 8);"),
    ("illegal aliasing", "Cast(a, a.ReinterpretCast<half>(), RoundMode::CAST_NONE, 64);"),
    ("illegal aliasing", "Brcb(a, a, 1, {1, 8});"),
    ("illegal aliasing.*block stride", "Abs(b, a, 64, 1, {0, 1, 8, 8});"),
    # Types and modes.
    ("unsupported dtype: Add", "auto h = a.ReinterpretCast<bfloat16_t>(); Add(h, h, h, 16);"),
    ("unsupported dtype: Div", "auto i = a.ReinterpretCast<int32_t>(); Div(i, i, i, 8);"),
    ("unsupported dtype: And", "auto i = a.ReinterpretCast<int32_t>(); And(i, i, i, 8);"),
    (
        "unsupported dtype: Compare",
        f"{BITS} auto i = a.ReinterpretCast<int32_t>(); Compare(m, i, i, CMPMODE::LT, 64);",
    ),
    ("unsupported dtype: Cast", f"{BITS} Cast(m, a, RoundMode::CAST_RINT, 64);"),
    (
        "illegal mode.*CAST_NONE",
        "Cast(b.ReinterpretCast<bfloat16_t>(), a, RoundMode::CAST_NONE, 8);",
    ),
    (
        "SetDeqScale",
        "Cast(b.ReinterpretCast<half>(), a.ReinterpretCast<int32_t>(), RoundMode::CAST_NONE, 8);",
    ),
    ("illegal mode: Brcb", "SetMaskCount(); Brcb(b, a, 1, {1, 8});"),
    ("illegal mode: Select", f"{BITS} Select(d, m, a, b, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);"),
    # Uninitialised data.
    (
        "uninitialised data.*byte 240 of z",
        "Duplicate(b, 1.f, 60); VBAR; Muls(a, b, 0.f, 64); ALL;" + STORE,
    ),
    (
        "uninitialised data: GetValue",
        "Duplicate(a, 1.f, 63); VBAR; ReduceSum(d, a, t, 64); d.GetValue(0);",
    ),
    ("uninitialised data.*byte 0 of z", f"{READY} a.SetValue(0, d.GetValue(0)); ALL; {STORE}"),
    ("uninitialised data: Gather", f"{OFFSETS} Gather(d, a, o, 0, 8);"),
    ("uninitialised data.*byte 0 of z", f"{READY} {BITS} {SELECT} ALL; DataCopy(z, d, 8);"),
    (
        "uninitialised data.*byte 28 of z",
        "DataCopyPad(a, x, {1, 28, 0, 0, 0}, {false, 0, 1, 0.f}); ALL; DataCopy(z, a, 8);",
    ),
    # The scalar cache.
    ("stale cache: DataCopy", "z.SetValue(0, 1); ALL; DataCopy(a, z, 8);"),
    ("stale cache: GetValue", f"z.GetValue(0); {READY} {STORE} ALL; z.GetValue(0);"),
    ("crash", "*(__gm__ T*)gx = 1;"),
]


@pytest.mark.parametrize(("message", "name"), [(m, KERNELS.add(body)) for m, body in FAULTS])
def test_fault(message, name):
    with pytest.raises(CheckError, match=message):
        KERNELS.run(name)


# Each leaves a 1 in z[0], given that x is all ones.
RIGHT = {
    "order-is-transitive": f"{LOAD} SYNC(MTE2_V); SYNC(V_MTE3); {STORE}",
    "disjoint-lanes-need-no-barrier": (
        "uint64_t odd[2] = {2, 0}; Duplicate(a, 1.f, 1); Duplicate(a, 2.f, odd, 1, 1, 8); "
        "ALL; DataCopyPad(z, a, {1, 8, 0, 0, 0});"
    ),
    "reads-do-not-conflict": f"{READY} {USE} {GET} {STORE}",
    "reduce-syncs-its-result": (
        f"{READY} ReduceMax(d, a, t, 64); DataCopyPad(z, d, {{1, 4, 0, 0, 0}});"
    ),
    "through-queue": (
        "TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> q; pipe.InitBuffer(q, 1, 32); "
        "for (int i = 0; i < 3; ++i) { auto u = q.AllocTensor<T>(); DataCopy(u, x, 8); "
        "q.EnQue(u); u = q.DeQue<T>(); DataCopy(z[8 * i], u, 8); q.FreeTensor(u); }"
    ),
    "allocated-ids": (
        "for (int i = 0; i < 8; ++i) { auto id = GetTPipePtr()->AllocEventID<HardEvent::S_V>(); "
        "SetFlag<HardEvent::S_V>(id); WaitFlag<HardEvent::S_V>(id); } z.SetValue(0, 1);"
    ),
    "fixed-addresses": (
        "pipe.Destroy(); InitSocState(); LocalTensor<T> u(TPosition::VECCALC, 512, 8); "
        "DataCopy(u, x, 8); ALL; DataCopy(z, u, 8);"
    ),
    "allocator": (
        "pipe.Destroy(); LocalMemAllocator<Hardware::UB> ub; auto u = ub.Alloc<T, 3>(); "
        "auto v = ub.Alloc<T>(8); DataCopy(u, x[block_idx], 8); Duplicate(v, 2.f, 8); "
        "ALL; DataCopy(z, u, 8);"
    ),
    "padding-never-stored": "DataCopy(b, x, 8); ALL; Abs(a, b, 64); ALL; DataCopy(z, a, 8);",
    "padding-selected-away": (
        f"{BITS} Duplicate(a, 1.f, 3); t.ReinterpretCast<uint64_t>().SetValue(0, 7); ALL; "
        f"{SELECT} ALL; DataCopy(z, d, 64);"
    ),
    "padding-bits-masked-away": (
        f"{BITS} auto w = t.ReinterpretCast<uint16_t>(); Duplicate(a, 1.f, 3); "
        "t.ReinterpretCast<uint64_t>().SetValue(4, 7); ALL; "
        "CompareScalar(m, a, 0.f, CMPMODE::GT, 64); VBAR; And(w, w, w[16], 4); VBAR; "
        f"{SELECT} ALL; DataCopy(z, d, 64);"
    ),
    "cleaned-cache": f"z.SetValue(0, 1); {CLEAN} ALL; DataCopy(a, z, 8);",
}


@pytest.mark.parametrize("name", [KERNELS.add(body) for body in RIGHT.values()], ids=RIGHT)
def test_no_false_alarm(name):
    assert KERNELS.run(name, [1] * 1024)[0] == 1


BY_BLOCK = READY + "DataCopyPad(z[3 * GetBlockIdx()], a, {1, %d, 0, 0, 0});"
ADJACENT, OVERLAPPING = KERNELS.add(BY_BLOCK % 12), KERNELS.add(BY_BLOCK % 16)
ONE_LINE = KERNELS.add("z.SetValue(GetBlockIdx(), 1);")
UNSYNCED_READ = KERNELS.add(f"{READY} if (GetBlockIdx()) DataCopy(b, z, 8); else {STORE}")
ENDLESS = KERNELS.add("for (volatile int i = 0;; i = 0) {}")


def test_cores_may_share_a_block_but_not_a_byte():
    assert KERNELS.run(ADJACENT, [1, 2, 3], blocks=2)[:7].tolist() == [1, 2, 3, 1, 2, 3, 0]
    for name, message in [
        (OVERLAPPING, "byte 12 of z"),
        (ONE_LINE, "cache line"),
        (UNSYNCED_READ, "reads"),
    ]:
        with pytest.raises(CheckError, match=f"race between cores.*{message}.*block 1"):
            KERNELS.run(name, blocks=2)


def test_an_output_must_be_wholly_written():
    with pytest.raises(CheckError, match=r"4072 of the 4096 bytes of z .* byte 24"):
        KERNELS.run(ADJACENT, blocks=2, outputs=["z"])


def test_a_hang_is_stopped():
    with pytest.raises(CheckError, match="hang"):
        KERNELS.run(ENDLESS, timeout=0.2)
