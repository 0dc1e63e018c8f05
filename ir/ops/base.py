"""What every op defines: its attributes, its type rule and its NumPy meaning."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictInt,
    WithJsonSchema,
)

from ..dtypes import DType, Scalar
from ..errors import GraphError
from ..expr import Expr
from ..types import TensorType, parse_size

if TYPE_CHECKING:
    from ..builder import Value

Array = Any  # NumPy is imported only when something is evaluated.
Operand = TensorType | Scalar

_NUMBER = re.compile(r"[-+]?(\.?\d[\w.+-]{0,400}|\.?(inf|nan)|infinity)|true|false", re.I | re.A)


def parse_number(text: str) -> Scalar | None:
    """A number or a truth value, as YAML, JSON or Python would write it."""
    if not _NUMBER.fullmatch(text):
        return None
    text = text.lower().replace(".inf", "inf").replace(".nan", "nan")
    if text in ("true", "false"):
        return text == "true"
    for parse in (int, partial(int, base=0), float):
        with suppress(ValueError):
            return parse(text)
    return None


def to_scalar(value: object) -> Scalar:
    """A Python or NumPy number, or the text of one."""
    number: Any = parse_number(value) if isinstance(value, str) else value
    number = number.item() if getattr(number, "shape", None) == () else number
    if not isinstance(number, Scalar):
        raise GraphError(f"{value!r:.60} is not a number")
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        raise GraphError(f"{number!s:.60} does not fit in i64; write it as a float")
    return number


ScalarField = Annotated[
    Scalar,
    PlainValidator(to_scalar),
    PlainSerializer(lambda number: number),
    WithJsonSchema({"type": ["number", "boolean", "string"]}),
]
SizeField = Annotated[
    Expr,
    PlainValidator(parse_size),
    PlainSerializer(lambda size: str(size) if size.constant is None else size.constant),
    WithJsonSchema({"type": ["integer", "string"]}),
]
ShapeField = Annotated[
    tuple[SizeField, ...],
    BeforeValidator(lambda shape: (shape,) if isinstance(shape, int | str | Expr) else shape),
    WithJsonSchema(
        {"type": ["array", "integer", "string"], "items": {"type": ["integer", "string"]}}
    ),
]
DTypeField = Annotated[
    DType,
    BeforeValidator(DType.parse),
    WithJsonSchema({"type": "string", "examples": [dtype.value for dtype in DType]}),
]
_AXIS_NAMES = Field(validation_alias=AliasChoices("axis", "axes", "dim", "dims"))
AxisField = Annotated[StrictInt, _AXIS_NAMES]
AxesField = Annotated[StrictInt | tuple[StrictInt, ...] | None, _AXIS_NAMES]


class Context:
    """What `Op.evaluate` may need besides its operands."""

    def __init__(self, np: ModuleType, result: TensorType, sizes: Mapping[str, int]) -> None:
        self.np = np
        self.sizes = sizes
        self.dtype = result.dtype
        self.shape = result.concrete_shape(sizes)


class Op(BaseModel):
    """An op with its attributes. One that has no `expand` is primitive: the scheduler knows it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        ser_json_inf_nan="constants",
    )

    names: ClassVar[tuple[str, ...]] = ()
    operand_counts: ClassVar[range] = range(1, 2)

    op: str

    @property
    def arity(self) -> range:
        return self.operand_counts

    def attributes(self, *omitted: str) -> dict[str, Any]:
        """Those that differ from their defaults, as a file has them."""
        return self.model_dump(mode="json", exclude={"op", *omitted}, exclude_defaults=True)

    def infer(self, *operands: Any) -> TensorType:
        """The result's type. Raises GraphError with the cause."""
        raise NotImplementedError

    def evaluate(self, context: Context, *arrays: Array) -> Array:
        """Floats arrive, and are computed, in one working precision. The caller converts back."""
        raise NotImplementedError

    def expand(self, *operands: Any) -> Value | None:
        """The same value from simpler ops, or None if there are none."""
        return None

    def requirements(self, *operands: Any) -> Iterator[tuple[Expr, str]]:
        """Expressions that must not be negative, each with what it means if one is."""
        return iter(())


def require_float(operand: TensorType) -> None:
    if not operand.dtype.is_float:
        raise GraphError(f"needs a float operand, not {operand}; cast it first")


def require_fit(number: Scalar, dtype: DType) -> None:
    lowest, highest = dtype.limits
    if dtype.is_integer and not lowest <= number <= highest:
        raise GraphError(f"{number} does not fit in {dtype}")
