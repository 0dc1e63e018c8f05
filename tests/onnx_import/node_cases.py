"""Runs one of ONNX's own node tests through emitted kernels."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import codegen
from codegen.ir.dtypes import DType

_NEEDED = re.compile(r"must be known when compiling, not come from the values of (.*)")


@dataclass(frozen=True)
class Outcome:
    bound: tuple[str, ...] = ()  # The inputs that the importer needed as constants.
    refusal: str = ""
    fault: str = ""


def all_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def _arrays(infos, values):
    return {
        info.name: onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x
        for info, x in zip(infos, values, strict=True)
    }


def _import(model, inputs):
    """Binds an input only once the importer has named it as one that it must know."""
    constants = {}
    while True:
        try:
            return codegen.from_onnx(model, constants=constants), tuple(constants)
        except codegen.UnsupportedError as error:
            needed = re.findall(r"input '(.*?)'", " ".join(_NEEDED.findall(str(error))))
            if not needed:
                raise
            constants |= {name: inputs[name] for name in needed}


def _structure(graph):
    """A function op and its `_expanded` twin mostly give one graph, but for names."""
    number = {name: position for position, name in enumerate(graph.types)}
    nodes = (
        (node.op, repr([(number[a],) if isinstance(a, str) else a for a in node.args]))
        for node in graph.nodes
    )
    return (*graph.inputs.values(), *nodes, *(number[name] for name in graph.outputs))


def _difference(actual, expected, case):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    dtype = DType.parse(expected.dtype.name)
    if not dtype.is_float:
        return "" if np.array_equal(actual, expected) else f"is {actual}, not {expected}"
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    # ONNX's runner allows bf16 two units in the last place. So do we f16, since the expected values
    # were rounded at steps that a fused kernel keeps in f32.
    relative = max(case.rtol, 2 * dtype.epsilon) if dtype.itemsize == 2 else case.rtol
    if np.allclose(actual, expected, relative, case.atol, equal_nan=True):
        return ""
    return f"is off by {np.nanmax(abs(actual - expected)):.3g} in {np.nanmax(abs(expected)):.3g}"


class Runner:
    def __init__(self, target):
        self._target = target
        self._simulations = {}

    def run(self, case):
        graph, bound = case.model.graph, ()
        for given, wanted in case.data_sets:
            inputs = _arrays(graph.input, given)
            try:
                imported, bound = _import(case.model, inputs)
                if (key := _structure(imported)) not in self._simulations:
                    self._simulations[key] = codegen.simulate(imported, self._target)
            except codegen.UnsupportedError as error:
                return Outcome(refusal=str(error))
            results = self._simulations[key].run([np.asarray(inputs[n]) for n in imported.inputs])
            expected = _arrays(graph.output, wanted)
            for result, (name, value) in zip(results, expected.items(), strict=True):
                if difference := _difference(result, np.asarray(value), case):
                    return Outcome(bound, fault=f"{name} {difference}")
        return Outcome(bound)
