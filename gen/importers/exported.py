"""Programs from `torch.export`, and the `.pt2` files that hold them."""

from __future__ import annotations

import logging
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from ...ir.errors import CodegenError, GraphError, UnsupportedError
from ...ir.expr import Expr
from ...ir.graph import Graph
from ...ir.names import printable
from ...ir.types import TensorType
from .fx import WRITES_STATE, from_fx, type_of
from .pytorch import trace


def load_exported(path: Path) -> Graph:
    """PyTorch unpickles parts of the file, which can run code."""
    if not zipfile.is_zipfile(path):
        raise GraphError(f"{path}: is not an archive that torch.export.save wrote")
    log = logging.getLogger("torch.export")
    was_disabled, log.disabled = log.disabled, True  # It would print a traceback of its own.
    try:
        with path.open("rb") as file:
            program = torch.export.load(file)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise GraphError(f"{path}: torch {torch.__version__} cannot load it: {cause}") from error
    finally:
        log.disabled = was_disabled
    try:
        return from_exported(program, printable(path.stem))
    except CodegenError as error:
        raise type(error)(f"{path}: {error}") from error


def from_exported(program: ExportedProgram, name: str) -> Graph:
    """Traces it again, which makes it functional and leaves only ops that have rules."""
    signature = program.graph_signature
    if any(spec.kind is not OutputKind.USER_OUTPUT for spec in signature.output_specs):
        raise UnsupportedError(f"{name} {WRITES_STATE}, or to an input")
    stored = {**program.state_dict, **program.constants}
    arguments: dict[str, Any] = {}
    examples: dict[str, torch.Tensor] = {}
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        value = node.meta.get("val") if spec.kind is InputKind.USER_INPUT else stored[spec.target]
        if isinstance(value, torch.SymInt):
            raise UnsupportedError(f"the input {node.name!r} is a number given at run time")
        arguments[node.name] = value
        if spec.kind is InputKind.USER_INPUT and isinstance(value, torch.Tensor):
            examples[node.name] = value

    def call(*tensors: torch.Tensor) -> Any:
        given = arguments | dict(zip(examples, tensors, strict=True))
        return _WithoutChecks(program.graph_module).run(*given.values())

    inputs = _input_types(examples)
    device = next((example.device for example in examples.values()), torch.device("cpu"))
    module = trace(call, name, inputs, examples, device)
    return from_fx(module, name, inputs, {id(tensor): key for key, tensor in stored.items()})


class _WithoutChecks(torch.fx.Interpreter):
    """Export's checks of sizes would look like branches. A graph makes its own."""

    def run_node(self, n: torch.fx.Node) -> Any:
        is_check = str(n.target).startswith(("aten._assert_", "aten.sym_constrain_range"))
        return None if is_check else super().run_node(n)


def _input_types(examples: dict[str, torch.Tensor]) -> dict[str, TensorType]:
    """The file keeps no names for sizes, so each is called after the first axis that has it."""
    types = {key: type_of(example, f"input {key!r}") for key, example in examples.items()}
    names: dict[str, str] = {}
    for key, declared in types.items():
        for dim, size in enumerate(declared.shape):
            if str(size) in size.symbols:
                names.setdefault(str(size), f"{key}_{dim}")

    def renamed(size: Expr) -> Expr:
        if not size.symbols <= names.keys():
            raise UnsupportedError(f"the size {size} needs an input with its symbol as an axis")
        return size.substitute(names)

    return {key: TensorType(t.dtype, tuple(map(renamed, t.shape))) for key, t in types.items()}
