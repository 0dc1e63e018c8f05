"""Reads YAML and JSON text into lists and mappings that know their lines.

Scalars stay text, because only the graph's structure can tell whether `no`, `1` or `1e-6` is a
name or a number. Nothing here recurses or runs code.
"""

from __future__ import annotations

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ...ir.errors import GraphError
from ...ir.names import is_text

MAX_NESTING = 32
MAX_ITEMS = 8_000_000
MAX_ALIAS_EXPANSION = 4_000_000  # Characters, with one more for each item.

_TOO_MANY = f"the file has more items or lines than the limit of {MAX_ITEMS:,}"
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:binary")
_CORE_TAGS = {
    f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "bool", "null", "seq", "map")
}
_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[][{}\n]|[^][{}\s,:"]+')
# What web pages, word processors and input methods put in place of ASCII's spaces and punctuation.
_LOOK_ALIKE = re.compile(
    "#.*|([\xa0\u2000-\u2015\u2018-\u201f\u2212\u3000\u3001\u3010\u3011\ufeff\uff01-\uff5e])"
)
_LFS_POINTER = "version https://git-lfs"


class Bare(str):
    """A YAML scalar with no quotes."""

    __slots__ = ()


class Typed(Bare):
    """A number, a truth value or a null beyond doubt: it is in JSON, or has a YAML tag."""

    __slots__ = ()


class Items(list[Any]):
    __slots__ = ("lines",)

    lines: list[int]


class Fields(dict[str, Any]):
    __slots__ = ("lines",)

    lines: dict[str, int]


class LineError(GraphError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been read. `items` alternates keys and values."""

    is_mapping: bool
    line: int
    anchor: str | None
    size_before: int
    items: list[Any]
    lines: list[int]
    height: int = 1


class _Tree:
    def __init__(self, text: str) -> None:
        if max(text.count(","), text.count("\n")) > MAX_ITEMS:  # Far quicker than reading so far.
            raise LineError(1, _TOO_MANY)
        self._open = [_Open(False, 1, None, 0, [], [])]
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # The value, its size and its height.
        self._size = self._expansion = self._count = 0

    def root(self) -> Any:
        (top,) = self._open
        if len(top.items) > 1:
            raise LineError(top.lines[1], "a second document starts here; a file holds one graph")
        return top.items[0] if top.items else None

    def scalar(self, text: str, line: int, anchor: str | None = None) -> None:
        self._size += len(text) + 1
        if anchor:
            self._anchors[anchor] = text, len(text) + 1, 0
        self._add(text, line)

    def begin(self, is_mapping: bool, line: int, anchor: str | None = None) -> None:
        self._check_nesting(1, line)
        self._open.append(_Open(is_mapping, line, anchor, self._size, [], []))
        self._size += 1

    def end(self) -> None:
        done = self._open.pop()
        value = _fields(done.items, done.lines) if done.is_mapping else _items(done)
        if done.anchor:
            self._anchors[done.anchor] = value, self._size - done.size_before, done.height
        self._add_nested(value, done.line, done.height)

    def alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise LineError(line, f"the alias *{anchor} has no finished &{anchor} before it")
        value, size, height = self._anchors[anchor]
        self._size += size
        self._expansion += size
        if self._expansion > MAX_ALIAS_EXPANSION:
            raise LineError(
                line, f"aliases expand past the limit of {MAX_ALIAS_EXPANSION:,} characters"
            )
        self._check_nesting(height, line)
        self._add_nested(value, line, height)

    def _check_nesting(self, height: int, line: int) -> None:
        if len(self._open) - 1 + height > MAX_NESTING:
            raise LineError(line, f"nesting is deeper than the limit of {MAX_NESTING}")

    def _add_nested(self, value: Any, line: int, height: int) -> None:
        self._open[-1].height = max(self._open[-1].height, height + 1)
        self._add(value, line)

    def _add(self, value: Any, line: int) -> None:
        self._count += 1
        if self._count > MAX_ITEMS:
            raise LineError(line, _TOO_MANY)
        top = self._open[-1]
        top.items.append(value)
        top.lines.append(line)


def _items(done: _Open) -> Items:
    items = Items(done.items)
    items.lines = done.lines
    return items


def _fields(items: list[Any], lines: list[int]) -> Fields:
    fields = Fields()
    fields.lines = {}
    for key, value, line in zip(items[::2], items[1::2], lines[::2], strict=True):
        if not isinstance(key, str):
            raise LineError(line, "a key must be a name, not a list or a mapping")
        if key in fields:
            raise LineError(line, f"the key {key!r:.60} repeats line {fields.lines[key]}")
        fields[str(key)], fields.lines[key] = value, line
    if "<<" in fields:
        merged, line = fields.pop("<<"), fields.lines["<<"]
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, Fields):
                raise LineError(line, "<< merges only mappings")
            for key in [key for key in source if key not in fields]:
                fields[key], fields.lines[key] = source[key], line
    return fields


def read_json(text: str) -> Any:
    tree, line = _Tree(text), 1
    # The standard parser checks the syntax, but knows neither lines nor repeated keys.
    try:
        json.loads(text, parse_int=len, parse_float=len, object_pairs_hook=len)
    except json.JSONDecodeError as error:
        raise _json_error(error) from None
    except RecursionError:
        pass  # The tree finds the line where the nesting goes too deep.
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token[0] == '"':
            tree.scalar(_unescaped(token, line) if "\\" in token else token[1:-1], line)
        elif token == "\n":
            line += 1
        elif token in "[{":
            tree.begin(token == "{", line)
        elif token in "]}":
            tree.end()
        else:
            tree.scalar(Typed(token), line)
    return tree.root()


def _unescaped(token: str, line: int) -> str:
    text: str = json.loads(token)
    if not is_text(text):
        raise LineError(line, f"{token:.60} escapes only half of a character")
    return text


def _json_error(error: json.JSONDecodeError) -> LineError:
    cause = f"not valid JSON: {error.msg}, column {error.colno}"
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not after:
        cause += "; the file is cut short"
    elif before.endswith(",") and after[0] in "]}":
        cause += "; JSON allows no comma after the last item"
    elif after[0] in "/#":
        cause += "; JSON has no comments, but YAML does"
    return LineError(error.lineno, cause)


def read_yaml(text: str) -> Any:
    import yaml

    tree = _Tree(text)
    try:
        # Events, because PyYAML's own tree builder recurses, and guesses what scalars mean.
        parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        for event in iter(parser.get_event, None):
            kind, line = type(event), event.start_mark.line + 1
            if (tag := getattr(event, "tag", None)) and tag not in (*_TEXT_TAGS, *_CORE_TAGS):
                raise LineError(line, f"the tag {tag!r:.60} is not allowed in a graph")
            if kind is yaml.ScalarEvent:
                if tag:
                    scalar = str if tag in _TEXT_TAGS else Typed
                else:
                    scalar = str if event.style else Bare
                tree.scalar(scalar(event.value), line, event.anchor)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                tree.begin(kind is yaml.MappingStartEvent, line, event.anchor)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                tree.end()
            elif kind is yaml.AliasEvent:
                tree.alias(event.anchor, line)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise LineError(line, f"not valid YAML: {error.reason}") from None
    return tree.root()


def _syntax_error(error: Any, text: str) -> LineError:
    mark = error.problem_mark
    source = "".join(text.split("\n")[mark.line : mark.line + 1])
    cause = f"not valid YAML: {error.problem}, column {mark.column + 1}"
    if found := re.match(r"\w{1,12} ?\[[^]]{0,80}]", source[_word_start(source, mark.column) :]):
        cause = f'inside {{...}}, YAML splits a type; quote it, as in "{found[0]}"'
    elif "\t" in source[: mark.column + 1]:
        cause += "; indent with spaces, not tabs"
    elif error.context_mark and error.context_mark.line != mark.line:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    return LineError(mark.line + 1, cause)


def unseen_cause(text: str) -> str:
    """For the message of a file that failed: what an editor would not show to be wrong with it."""
    if text.startswith(_LFS_POINTER):
        return "; it is a Git LFS pointer, so run `git lfs pull`"
    if "\0" in text[:2]:
        return "; it looks like UTF-16, so save it as UTF-8"
    if found := next((match for match in _LOOK_ALIKE.finditer(text) if match[1]), None):
        line, name = text.count("\n", 0, found.start()) + 1, unicodedata.name(found[1]).lower()
        return f" (line {line} has U+{ord(found[1]):04X}, {name}, which is not ASCII)"
    return ""


def _word_start(source: str, column: int) -> int:
    """Where the word that ends at `column` starts."""
    before = source[max(column - 13, 0) : column]
    word = re.search(r"\w+ ?$", before)
    return column - len(word[0]) if word else column
