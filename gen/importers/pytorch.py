"""Traces a PyTorch function or module, on fake tensors, into a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._subclasses import fake_tensor
from torch.fx.experimental import _config, symbolic_shapes
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ...ir.errors import ArgumentError, CodegenError, GraphError, UnsupportedError
from ...ir.expr import Expr
from ...ir.graph import Graph
from ...ir.names import Namer
from ...ir.ops import suggestion
from ...ir.types import TensorType, resolve_axis
from .aten import DECOMPOSED
from .fx import NO_VALUES, WRITES_STATE, dtype_of, from_fx

Dynamic = Mapping[str, Mapping[int, str]]

# PyTorch takes some ops apart, or picks a kernel, before a tracer sees them. These stand in.
_LIBRARY = torch.library.Library("codegen", "FRAGMENT")  # type: ignore[no-untyped-call]
_LIBRARY.define("rms_norm(Tensor x, SymInt[] shape, Tensor? weight, float? eps) -> Tensor")  # type: ignore[no-untyped-call]
torch.library.register_fake("codegen::rms_norm", lambda x, *_: torch.empty_like(x), lib=_LIBRARY)
_LIBRARY.define(  # type: ignore[no-untyped-call]
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? mask,"
    " float dropout, bool is_causal, float? scale) -> Tensor"
)
torch.library.register_fake(
    "codegen::scaled_dot_product_attention",
    lambda query, key, value, *_: query.new_empty((*query.shape[:-1], value.shape[-1])),
    lib=_LIBRARY,
)

_READS_DATA = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    symbolic_shapes.GuardOnDataDependentSymNode,
)


def from_torch(
    fn: Callable[..., Any],
    example_args: Sequence[Any],
    *,
    name: str | None = None,
    dynamic: Dynamic | None = None,
) -> Graph:
    """Tensors among `example_args` become inputs; only their shapes and dtypes are read.

    `dynamic` names the sizes given at run time: `{"x": {0: "tokens"}}`.
    """
    args = [example_args] if isinstance(example_args, torch.Tensor) else list(example_args)
    name = name or str(getattr(fn, "__name__", type(fn).__name__)).strip("<>")
    arguments = dict(zip(_argument_names(fn, name, args), args, strict=True))
    examples = {key: arg for key, arg in arguments.items() if isinstance(arg, torch.Tensor)}
    for key in arguments.keys() - examples.keys():
        if any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(arguments[key])):
            raise UnsupportedError(f"{key!r} holds tensors; pass each as its own argument")
    inputs = _input_types(examples, dynamic or {})
    state = _state(fn) if isinstance(fn, torch.nn.Module) else {}
    devices = (t.device for t in (*examples.values(), *state.values()) if not t.is_meta)
    device = max(devices, key=lambda device: device.type != "cpu", default=torch.device("cpu"))

    def call(*tensors: torch.Tensor) -> Any:
        return fn(*(arguments | dict(zip(examples, tensors, strict=True))).values())

    module = trace(call, name, inputs, examples, device)
    return from_fx(module, name, inputs, {id(tensor): key for key, tensor in state.items()})


def _state(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    state = dict([*module.named_parameters(), *module.named_buffers()])
    for key, tensor in state.items():
        if tensor.is_meta:
            raise UnsupportedError(f"the module's {key!r} {NO_VALUES}")
    return state


def _argument_names(fn: Any, name: str, args: Sequence[Any]) -> list[str]:
    try:
        signature = inspect.signature(fn.forward if isinstance(fn, torch.nn.Module) else fn)
    except ValueError:  # A built-in function has none.
        signature = inspect.signature(lambda *x: None)
    try:
        bound = signature.bind(*args).arguments
    except TypeError as error:
        raise ArgumentError(f"the example arguments do not fit {name}: {error}") from None
    namer, names = Namer(bound), []
    for key, value in bound.items():
        if signature.parameters[key].kind is inspect.Parameter.VAR_POSITIONAL:
            names += [namer.unique(f"{key}_{position}") for position in range(len(value))]
        else:
            names.append(key)
    return names


def _input_types(examples: Mapping[str, torch.Tensor], dynamic: Dynamic) -> dict[str, TensorType]:
    for key in sorted(dynamic.keys() - examples.keys()):
        hint = suggestion(str(key), list(examples)) or f"; the inputs are {', '.join(examples)}"
        raise ArgumentError(f"dynamic names {key!r}, which is not an input{hint}")
    inputs = {}
    seen: dict[str, int] = {}
    for key, tensor in examples.items():
        # Marks carry no names, so marked sizes that are equal in the examples are one size.
        marked = getattr(tensor, "_dynamo_dynamic_indices", ())
        symbols = {dim: f"n{tensor.shape[dim]}" for dim in marked}
        if not isinstance(named := dynamic.get(key, {}), Mapping):
            raise ArgumentError(f'dynamic[{key!r}] must map axes to names, as in {{0: "tokens"}}')
        for dim, symbol in named.items():
            if not isinstance(symbol, str) or not symbol.isidentifier():
                raise ArgumentError(f"dynamic size {symbol!r} of {key!r} must be a plain name")
            try:
                symbols[resolve_axis(dim, tensor.dim())] = symbol
            except GraphError as error:
                raise ArgumentError(f"dynamic size {symbol!r} of {key!r}: {error}") from None
        for dim, symbol in symbols.items():
            if seen.setdefault(symbol, tensor.shape[dim]) != tensor.shape[dim]:
                raise ArgumentError(
                    f"{symbol!r} is {tensor.shape[dim]} in {key!r}, but {seen[symbol]} elsewhere"
                )
        shape = (Expr.of(symbols.get(dim, size)) for dim, size in enumerate(tensor.shape))
        inputs[key] = TensorType(dtype_of(tensor, f"input {key!r}"), tuple(shape))
    return inputs


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    return get_decompositions([getattr(torch.ops.aten, name) for name in DECOMPOSED])


class _Sizes:
    """PyTorch's symbols for the run-time sizes, and what the trace came to assume about them."""

    def __init__(self) -> None:
        self.env = symbolic_shapes.ShapeEnv(allow_scalar_outputs=False, specialize_zero_one=False)
        self.symbols: dict[str, Any] = {}
        self.own_guards: set[int] = set()  # PyTorch's checks in ops, whose shapes we infer again.

    def declare(self, size: Expr, example: int | torch.SymInt) -> None:
        if str(size) in size.symbols and str(size) not in self.symbols:
            known = example.node.hint if isinstance(example, torch.SymInt) else example
            hint = max(known or 0, 2)  # PyTorch takes 0 and 1 to be fixed.
            source = ConstantSource(str(size))
            symbol = self.env.create_symbol(hint, source, symbolic_shapes.DimDynamic.DYNAMIC)
            self.symbols[str(size)] = self.env.create_symintnode(symbol, hint=hint, source=source)

    def check_unconstrained(self, name: str) -> None:
        ours = {symbol.node._expr: type(symbol.node._expr)(n) for n, symbol in self.symbols.items()}
        for raw, named in ours.items():
            if (fixed := self.env.replace(raw)) != raw:
                raise UnsupportedError(
                    f"{name} works only where the run-time size {named} is {fixed.xreplace(ours)}"
                )
        for position, guard in enumerate(self.env.guards):
            if position not in self.own_guards:
                raise UnsupportedError(
                    f"{name} branches on a run-time size: {guard.expr.xreplace(ours)}"
                )


class _Interceptor(TorchFunctionMode):
    """Sees each call as the user wrote it."""

    def __init__(self, name: str, sizes: _Sizes) -> None:
        super().__init__()
        self._name = name
        self._sizes = sizes

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> object:
        func = _STAND_INS.get(func, func)
        called = getattr(func, "__name__", "").partition(".")[0]
        in_place = called == "__setitem__" or (called.endswith("_") and not called.endswith("__"))
        if in_place and args and _is_captured(args[0]):
            raise UnsupportedError(f"{self._name} {WRITES_STATE}")
        guards = self._sizes.env.guards
        before = len(guards)
        result = func(*args, **(kwargs or {}))
        self._sizes.own_guards.update(range(before, len(guards)))
        return result


def _is_captured(tensor: object) -> bool:
    return isinstance(tensor, torch.Tensor) and not fake_tensor.is_fake(tensor)


def _rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    return torch.ops.codegen.rms_norm(input, normalized_shape, weight, eps)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if not enable_gqa:
        batch = torch.broadcast_shapes(*(x.shape[:-2] for x in (query, key, value)))  # type: ignore[no-untyped-call]
        query = query if batch == query.shape[:-2] else query.expand(*batch, -1, -1)
    elif any(query.shape[-3] % x.shape[-3] for x in (key, value)):
        raise UnsupportedError("attention's key and value heads must divide its query heads")
    attend = torch.ops.codegen.scaled_dot_product_attention
    return attend(query, key, value, attn_mask, dropout_p, is_causal, scale)


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    """PyTorch's own asks for a batch's sizes as plain numbers, which would fix them."""
    if input.dim() < 3 or weight.dim() != 2:
        return torch.ops.aten.linear.default(input, weight, bias)
    rows = torch.ops.aten.linear.default(input.flatten(0, -2), weight, bias)
    return rows.view(*input.shape[:-1], weight.shape[0])


_STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.linear.default: _linear,
    torch.nn.functional.linear: _linear,
    torch.nn.functional.scaled_dot_product_attention: _attention,
    torch.ops.aten.scaled_dot_product_attention.default: _attention,
    torch.ops.aten.rms_norm.default: _rms_norm,
    torch.rms_norm: _rms_norm,
    torch.nn.functional.rms_norm: _rms_norm,
    # PyTorch cannot functionalise these operators, only the methods that they stand for.
    torch.Tensor.__iand__: torch.Tensor.bitwise_and_,
    torch.Tensor.__ior__: torch.Tensor.bitwise_or_,
    torch.Tensor.__ixor__: torch.Tensor.bitwise_xor_,
}


def trace(
    call: Callable[..., Any],
    name: str,
    inputs: Mapping[str, TensorType],
    examples: Mapping[str, torch.Tensor],
    device: torch.device,
) -> torch.fx.GraphModule:
    sizes = _Sizes()
    for key, example in examples.items():
        for size, known in zip(inputs[key].shape, example.shape, strict=True):
            sizes.declare(size, known)

    def flat(*tensors: torch.Tensor) -> list[torch.Tensor]:
        start = len(sizes.env.guards)
        with _Interceptor(name, sizes):
            outputs = tree_leaves(call(*tensors))
        sizes.own_guards.update(range(start))
        sizes.check_unconstrained(name)
        if not outputs or not all(isinstance(output, torch.Tensor) for output in outputs):
            raise UnsupportedError(f"{name} must return one or more tensors, and nothing else")
        return outputs

    mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True, shape_env=sizes.env)
    functional = torch.func.functionalize(flat)
    # Some ops' shape rules take symbols only in their Python versions.
    symbolic = any(declared.numel.symbols for declared in inputs.values())
    dispatcher = enable_python_dispatcher if symbolic else nullcontext
    # Otherwise PyTorch goes by the example, and takes x[:3] to have three rows whatever x has.
    oblivious = _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]
    try:
        with mode, dispatcher(), oblivious, torch.no_grad():
            fakes = [
                torch.empty(
                    [size.evaluate(sizes.symbols) for size in inputs[key].shape],
                    dtype=example.dtype,
                    device=device,
                )
                for key, example in examples.items()
            ]
            traced: torch.fx.GraphModule = make_fx(functional, decompositions())(*fakes)
            return traced
    except CodegenError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, _READS_DATA) or "_local_scalar_dense" in cause:
            raise UnsupportedError(
                f"{name} has control flow or a shape that depends on a tensor's values;"
                " use torch.where or a mask"
            ) from error
        raise GraphError(f"tracing {name} failed: {type(error).__name__}: {cause}") from error
