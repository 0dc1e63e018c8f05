"""Short graphs that would grow exponentially, were each step folded into the next."""

import codegen


def test_a_constant_that_doubles_at_each_step():
    b = codegen.Builder()
    value = b.constant([1.0, 2.0])
    for _ in range(22):
        value = b.concat(value, -value)
    graph = b.build(value[-5:])
    assert sum(map(len, codegen.emit(graph, "nvidia").data.values())) < 2**24


def test_reshapes_that_never_simplify():
    b = codegen.Builder()
    value = b.input("x", "f32[210]")
    for _ in range(15):
        value = value.reshape([6, 35]).T.reshape([10, 21]).T
    assert codegen.verify(b.build(value), "nvidia", simulated=True).is_right
