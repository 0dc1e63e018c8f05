"""The failures that users see. Each prints as a message, never as a traceback."""

from pydantic import ValidationError


class CodegenError(Exception):
    """A failure with a cause that the user can act on."""

    exit_code = 2


class GraphError(CodegenError):
    """The graph is malformed."""


class UnsupportedError(CodegenError):
    """The graph is valid, but the importer or the target cannot express it."""


class ArgumentError(CodegenError, ValueError):
    """An option, or a tensor passed to compiled kernels, is not what was declared."""


class MissingToolError(CodegenError):
    """A compiler, package or device that the request needs is absent."""


class CheckError(CodegenError):
    """A compiler rejected a kernel, or a simulated run found a fault in it."""

    exit_code = 1


def first_problem(error: ValidationError) -> str:
    """Where a file first departs from its schema, and how."""
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc'])) or 'the file'}: {problem['msg']}"
