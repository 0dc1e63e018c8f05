"""Users' names as identifiers and comments that are harmless in Python, C++ and MLIR."""

import keyword
import re
from collections.abc import Iterable
from functools import lru_cache

from .errors import GraphError

_CPP_WORDS = """alignas alignof and_eq asm auto bitand bitor bool case catch char compl concept
const const_cast consteval constexpr constinit co_await co_return co_yield char8_t char16_t char32_t
decltype default delete do double dynamic_cast enum explicit export extern false float friend goto
half inline int linux long main mutable namespace new noexcept not_eq nullptr operator or_eq private
protected public register reinterpret_cast requires short signed sizeof static static_assert
static_cast std struct switch template this thread_local throw true typedef typeid typename typeof
union unix unsigned using virtual void volatile wchar_t xor xor_eq errno stdin stdout stderr
math_errhandling"""
_NAMESPACES = ("at", "at_npu", "c10", "c10_npu")  # A graph's own namespace would hide these.
_RESERVED = frozenset([*keyword.kwlist, *_CPP_WORDS.split(), *_NAMESPACES, "min", "max"])
_LONGEST = 48


class Namer:
    """Hands out distinct identifiers that stay close to the names asked for."""

    def __init__(self, taken: Iterable[str] = (), *, within: "Namer | None" = None) -> None:
        """Names that `within` has handed out are avoided too."""
        self._taken = set(taken)
        self._within = within
        self._suffixes: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken or (self._within is not None and name in self._within)

    def reserve(self, name: str) -> None:
        self._taken.add(name)

    def identifier(self, wish: str) -> str:
        return self.unique(_stem(wish))

    def unique(self, stem: str) -> str:
        """`stem` itself if it is free, else with a number."""
        name = stem
        while name in self:
            self._suffixes[stem] = self._suffixes.get(stem, 0) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name


def is_text(text: str) -> bool:
    """Half of a surrogate pair is not: no file can hold it."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def check_name(name: object) -> str:
    if not isinstance(name, str) or not name or not is_text(name):
        raise GraphError(f"a name must be text, and not empty: {name!r:.60}")
    return name


def printable(text: str) -> str:
    """`text` on one line, with escapes for what would not show or would steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@lru_cache(1 << 12)
def _stem(wish: str) -> str:
    """Lower case keeps clear of macros, of vendors' names and of case-blind file systems."""
    stem = re.sub(r"[^a-z0-9]+", "_", wish.lower())[-_LONGEST:].strip("_")
    if not stem[:1].isalpha() or stem in _RESERVED or stem.endswith("_t"):
        stem = f"v_{stem}".removesuffix("_t").rstrip("_")
    return stem


def comment(text: str) -> str:
    """`text` on one line, with nothing that could end or continue a comment or a docstring."""
    return "".join(
        letter if letter.isprintable() and letter not in '\\"' else "?" for letter in text
    ).replace("*/", "*?")
