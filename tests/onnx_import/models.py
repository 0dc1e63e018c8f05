"""Small models in ONNX's text form, and their comparison with onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import codegen
from codegen.gen.running.samples import random_inputs


def parse(text, opset=18):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} example {text}")


def assert_matches_onnxruntime(model, *sizes, target="nvidia"):
    """The same kernels run at each of `sizes`."""
    graph = codegen.from_onnx(model)
    simulation = codegen.simulate(graph, target)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for chosen in sizes or [{}]:
        inputs = random_inputs(graph, chosen)
        expected = session.run(None, dict(zip(graph.inputs, inputs, strict=True)))
        for result, wanted in zip(simulation.run(inputs), expected, strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5, strict=True)
    return graph
