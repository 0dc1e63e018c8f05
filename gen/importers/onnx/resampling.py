"""Resize: along each axis, a weighted sum of neighbours, from tables worked out when compiling."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....ir.builder import Value
from ....ir.dtypes import DType
from ....ir.errors import GraphError, UnsupportedError
from ....ir.reference import Array
from ....ir.types import resolve_axis
from .rule import Call, along, fixed, rule, widened

_MAX_LENGTH = 2**20  # The tables have a row for each position.
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    size: int
    length: int  # Of the result.
    scale: float
    start: float  # The region of interest, as fractions of the size.
    end: float


@rule("Resize")
def _resize(
    call: Call,
    x: Value,
    region: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
) -> Value:
    crops = call["coordinate_transformation_mode"] == "tf_crop_and_resize"
    dims = [resolve_axis(axis, x.rank) for axis in call["axes"] or range(x.rank)]
    bounds = [0.0] * len(dims) + [1.0] * len(dims)
    if crops and region is not None:
        bounds = call.numbers(region, "roi")
    spans = dict(zip(dims, zip(bounds[: len(dims)], bounds[len(dims) :], strict=True), strict=True))
    outside = call.builder.full((), False)
    if not x.dtype.is_float and call["mode"] != "nearest":
        raise UnsupportedError("integers can be resized only in the mode nearest")
    for dim, (length, scale) in _targets(call, x, spans, scales, sizes).items():
        if not 0 < length <= _MAX_LENGTH:
            raise UnsupportedError(f"it must give an axis from 1 to {_MAX_LENGTH} elements")
        if int(x.shape[dim]) >= 2**31:  # Its tables hold i32.
            raise UnsupportedError("it resizes an axis of 2^31 elements or more")
        axis = _Axis(int(x.shape[dim]), length, scale, *spans[dim])
        at = _coordinates(call["coordinate_transformation_mode"], axis)
        x = _resampled(call, x, dim, axis, at)
        if crops:
            beyond = (at < 0) | (at > axis.size - 1)
            outside |= call.builder.known_value(beyond, DType.BOOL).reshape(
                along(dim, x.rank, length)
            )
    return outside.where(x.dtype.round(call["extrapolation_value"]), x) if crops else x


def _targets(
    call: Call,
    x: Value,
    spans: dict[int, tuple[float, float]],
    scales: Value | None,
    sizes: Value | None,
) -> dict[int, tuple[int, float]]:
    """The length and the scale of each axis that changes. The others may have run-time sizes."""
    role, targets = "the size of an axis that it resizes", {}
    if sizes is None or sizes.type.numel == 0:
        if scales is None:
            raise GraphError("needs scales or sizes")
        for (dim, (start, end)), scale in zip(
            spans.items(), call.numbers(scales, "scales"), strict=True
        ):
            if (scale, start, end) != (1, 0, 1):
                # In f32, as runtimes have it: 0.7 is a little less there, but 10 * 0.7 is still 7.
                length = np.float32(fixed(x.shape[dim], role) * (end - start)) * np.float32(scale)
                targets[dim] = math.floor(length), scale
        return targets
    policy = call["keep_aspect_ratio_policy"] or "stretch"
    for dim, size in zip(spans, call.sizes(sizes, "sizes"), strict=True):
        if (size, spans[dim], policy) != (x.shape[dim], (0, 1), "stretch"):
            targets[dim] = fixed(size, role), fixed(size, role) / fixed(x.shape[dim], role)
    if policy == "stretch":
        return targets
    scale = {"not_larger": min, "not_smaller": max}[policy](s for _, s in targets.values())
    return {dim: (math.floor(scale * int(x.shape[dim]) + 0.5), scale) for dim in targets}


def _coordinates(mode: str, axis: _Axis) -> Array:
    """Where each position of the result lies in the operand."""
    at, last = np.arange(axis.length, dtype=np.float64), axis.size - 1
    centred: Array = (at + 0.5) / axis.scale - 0.5
    match mode:
        case "half_pixel":
            return centred
        case "half_pixel_symmetric":
            return centred + (axis.size - axis.length / axis.scale) / 2
        case "pytorch_half_pixel":
            return centred if axis.length > 1 else at
        case "tf_half_pixel_for_nn":
            return centred + 0.5
        case "asymmetric":
            return at / axis.scale
        case "align_corners":
            return at * last / max(axis.length - 1, 1)
        case "tf_crop_and_resize" if axis.length == 1:
            return at + (axis.start + axis.end) / 2 * last
        case "tf_crop_and_resize":
            return axis.start * last + at * (axis.end - axis.start) * last / (axis.length - 1)
    raise GraphError(f"there is no coordinate_transformation_mode {mode!r:.60}")


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _resampled(call: Call, x: Value, dim: int, axis: _Axis, at: Array) -> Value:
    if call["mode"] == "nearest":
        nearest = _NEAREST[call["nearest_mode"]](at.round(9))  # Keeps ties exact.
        return x.take(call.builder.known_value(nearest.clip(0, axis.size - 1), DType.I32), dim)
    stretch = min(axis.scale, 1) if call["antialias"] else 1
    reach = math.ceil({"linear": 1, "cubic": 2}[call["mode"]] / stretch)
    if reach * axis.length > 4 * _MAX_LENGTH:
        raise UnsupportedError(f"its table of weights would have over {8 * _MAX_LENGTH} elements")
    taps = np.floor(at) + np.arange(1 - reach, 1 + reach)[:, None]
    distance = abs(taps - at) * stretch
    is_cubic = call["mode"] == "cubic"
    weights = _cubic(distance, call["cubic_coeff_a"]) if is_cubic else (1 - distance).clip(0)
    if call["exclude_outside"]:
        weights *= (taps >= 0) & (taps < axis.size)
    weights /= np.where(weights.sum(0) == 0, 1, weights.sum(0))
    neighbours = widened(x).take(
        call.builder.known_value(taps.clip(0, axis.size - 1), DType.I32), dim
    )
    shape = [*weights.shape, *[1] * (x.rank - dim - 1)]
    return (neighbours * call.builder.known_value(weights, DType.F32).reshape(shape)).sum(dim)
