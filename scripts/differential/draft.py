"""A random graph in the making."""

from codegen import Builder
from codegen.ir.dtypes import DType


class Draft:
    """A step that does not fit its operand raises GraphError, and another is drawn."""

    def __init__(self, name, generator, missing_dtypes):
        self.random, self.pick = generator, generator.choice
        self.builder = Builder(name)
        self.op = self.builder.op
        self._missing_dtypes = missing_dtypes

    def chance(self, probability):
        return self.random.random() < probability

    def dtype_of(self, names):
        return self.pick([name for name in names if DType(name) not in self._missing_dtypes])

    def declare(self, shape, dtype):
        text = f"{dtype}[{', '.join(map(str, shape))}]"
        return self.builder.input(f"x{len(self.builder.inputs)}", text)

    def finish(self, *outputs):
        return self.builder.build(*outputs).pruned()
