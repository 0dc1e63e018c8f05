"""The one jinja2 environment that every target's templates go through."""

from functools import cache
from pathlib import Path

import jinja2

from .. import templates
from ..ir.names import comment, printable


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(templates.__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["comment"] = comment
    environment.filters["printable"] = printable
    environment.filters["repr"] = repr
    return environment


def render(template: str, /, **context: object) -> str:
    return _environment().get_template(template).render(context)
