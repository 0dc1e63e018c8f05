"""Graphs around matrix products: with views and work on either side, and chained."""

import math

from codegen import GraphError

from .draft import Draft

_ALIGNED = [16, 32, 64, 64, 96, 128, 128, 192, 256, 320]
_RAGGED = [8, 24, 40, 72, 136, 200, 264]  # Rows of whole 16-byte units, in 16-bit types.
_ODD = [2, 3, 7, 17, 20, 37, 67, 100, 131, 257]
_FLOATS = ["bf16"] * 8 + ["f16"] * 6 + ["f32"] * 2
_DTYPES = [*_FLOATS, "i8", "i8", "f8e4m3", "f8e5m2"]
_ACTIVATIONS = ["relu", "gelu", "silu", "tanh", "sigmoid", "square", "abs"]


class Products(Draft):
    def graph(self):
        self.sizes = {size: self.pick([0, 1, 5, 37, 64, 150, 150, 300]) for size in "mnk"}
        self.dtype = self.dtype_of(_DTYPES)
        # Mostly, one graph's sizes are of one kind, so that whole graphs reach each hardware path.
        self.lengths = self.pick([_ALIGNED, _ALIGNED + _RAGGED, _RAGGED, _ALIGNED + _RAGGED + _ODD])
        kind = self.pick([self.product] * 9 + [self.attention] * 6 + [self.mlp, self.loss] * 2)
        return self.finish(*kind())

    def size(self, symbol):
        if self.chance(0.3):
            return self.pick([symbol] * 6 + _ODD + [1, 1, 1, 0])
        return self.pick(self.lengths)

    def input(self, shape, dtype=None):
        return self.declare(shape, dtype or self.dtype)

    def operand(self, *shape):
        """A value of that shape, which is often a view or some work on inputs."""
        if not shape or self.chance(0.55):
            return self.input(shape)
        views = [self.transposed] * 3 + [self.sliced, self.joined, self.gathered, self.computed] * 2
        return self.pick([*views, self.converted, self.normalised])(list(shape))

    def transposed(self, shape):
        order = list(range(len(shape)))
        at = self.pick([-2, -2, -3])
        order[at:] = order[at:][1::-1] + order[at:][2:]  # A swap is its own inverse.
        return self.input([shape[dim] for dim in order]).transpose(order)

    def _fixed_axis(self, shape):
        axes = [axis for axis, size in enumerate(shape) if isinstance(size, int) and size > 1]
        if not axes:
            raise GraphError("no size is fixed")
        return self.pick(axes[-2:])

    def sliced(self, shape):
        axis, start, step = self._fixed_axis(shape), self.pick([0, 3, 8, 64]), self.pick([1, 1, 2])
        stop = start + shape[axis] * step
        shape[axis] = stop + self.pick([0, 5, 8, 16])
        return self.input(shape).slice(axis, start, stop, step)

    def joined(self, shape):
        axis = self._fixed_axis(shape)
        first = self.pick([shape[axis] // 2, self.random.randrange(1, shape[axis])])
        sizes = (first, shape[axis] - first)
        parts = [self.input([*shape[:axis], size, *shape[axis + 1 :]]) for size in sizes]
        return self.builder.concat(parts, axis=axis)

    def gathered(self, shape):
        axis = self.random.randrange(len(shape))
        indices = self.input([shape[axis]], self.pick(["i32", "i64"]))
        shape[axis] = self.pick([5, 64])
        return self.input(shape).take(indices, axis)

    def computed(self, shape):
        x = self.input(shape)
        if self.chance(0.4):
            return self.op(self.pick(_ACTIVATIONS if x.dtype.is_float else ["abs"]), x)
        other = self.input([size if self.chance(0.6) else 1 for size in shape])
        return self.op(self.pick(["add", "mul", "maximum"]), x, other)

    def converted(self, shape):
        x = self.input(shape, self.dtype_of(_DTYPES))
        if self.dtype == "i8" or self.chance(0.3):
            return x
        return (x.cast("f32") * (1 / 64 if x.dtype.is_integer else 1)).cast(self.dtype)

    def normalised(self, shape):
        x = self.input(shape)
        return self.op(self.pick(["rms_norm", "layer_norm", "softmax"]), x)

    def product(self):
        m, n, k = map(self.size, "mnk")
        if self.chance(0.2):
            m, n = self.random.sample([self.pick([1, 4, 8, 16]), self.pick([40, 64, 128])], 2)
            k = self.pick([1024, 1544, 2048, 2051, 4096])
        multiply = self.pick([self.matmul] * 3 + [self.linear] * 2 + [self.einsum])(m, n, k)
        y = multiply()
        if self.chance(0.2):
            sibling = multiply()
            if self.chance(0.3):
                return self.epilogue(y), sibling
            y = y.silu() * sibling if y.dtype.is_float else y - sibling
        first = self.epilogue(y)
        return [first, *self.pick([[], [], [], [y], [self.epilogue(y)]])]

    def matmul(self, m, n, k):
        """Like the next two, gives a function whose products all share their left operand."""
        batches = [((), ())] * 5 + [((3,), (3,)), ((2,), ()), ((), (3,)), ((2, 1), (3,))]
        ours, theirs = self.pick(batches)
        left = self.operand(k) if self.chance(0.08) else self.operand(*ours, m, k)
        shape = (k,) if self.chance(0.08) else (*theirs, k, n)
        wide = "f32" if self.chance(0.2) else None
        return lambda: left.matmul(self.operand(*shape), out_dtype=wide)

    def linear(self, m, n, k):
        x = self.operand(*self.pick([(), (), (2,)]), m, k)
        return lambda: x.linear(self.operand(n, k), *[self.input([n])] * self.chance(0.5))

    def einsum(self, m, n, k):
        sizes = {"m": m, "n": n, "k": k, "b": 2, "h": 3}
        equations = ["km,kn->mn", "mk,nk->nm", "mbk,nbk->bmn", "mhk,hkn->mn", "bmk,bkn->mbn"]
        equations += ["mkh,nkh->mn", "mk,mk->m", "m,n->mn", "bmk,hnk->bhmn", "mk,kn->n"]
        equation = self.pick(equations)
        ours, theirs = ([sizes[x] for x in term] for term in equation.split("->")[0].split(","))
        left = self.operand(*ours)
        return lambda: left.einsum(self.operand(*theirs), equation=equation)

    def epilogue(self, y):
        for _ in range(self.pick([0, 1, 1, 2])):
            y = self.pointwise(y)
        if not y.rank or self.chance(0.45):
            return y
        axis = self.pick([-1, -1, max(-2, -y.rank)])
        match self.random.randrange(8):
            case 0 | 1:
                return self.op(self.pick(["sum", "max", "mean", "var"]), y, axis)
            case 2:
                return self.op(self.pick(["softmax", "log_softmax"]), y * 0.125, axis)
            case 3:
                return self.op(self.pick(["layer_norm", "rms_norm"]), y)
            case 4:
                return self.op(self.pick(["argmax", "argmin"]), y, axis)
            case 5:
                return y.transpose()
            case 6:
                return self.pick([y[..., 1:], y[..., ::2], y.flip(axis), y.reshape([-1]), y.sum()])
        return self.builder.concat(y, self.input(y.shape, y.dtype), axis=axis)

    def pointwise(self, y):
        match self.random.randrange(4):
            case 0:
                return self.op(self.pick(_ACTIVATIONS), y * 0.125)
            case 1:
                return y.cast(self.pick(["f32", "bf16"]))
        other = self.operand(*(size if self.chance(0.6) else 1 for size in map(_plain, y.shape)))
        return self.op(self.pick(["add", "mul"]), y, other)

    def attention(self):
        self.dtype = self.pick(_FLOATS)
        m = self.size("m")
        n = m if self.chance(0.5) else self.size("n")
        depth, width = (self.pick([16, 24, 32, 32, 64, 64, 80, 128, 20]) for _ in "dw")
        heads, groups = self.pick([((), ()), ((2,), (2,)), ((2, 2), (2, 1)), ((3,), ())])
        q, k = self.operand(*heads, m, depth), self.operand(*groups, n, depth)
        v = k if self.chance(0.15) else self.operand(*groups, n, self.pick([depth, width]))
        scores = q.matmul(k.mT, out_dtype=self.pick([None, "f32"]))
        scores = (scores.cast("f32") if self.chance(0.7) else scores) * depth**-0.5
        if self.chance(0.2):
            scores = (scores / 5).tanh() * 5
        if self.chance(0.3):
            scores += self.input(self.pick([[m, n], [n], [*heads, m, n], [m, 1]]))
        keep = self.mask(m, n) if self.chance(0.7) else None
        if self.chance(0.2):
            weights = self.op(self.pick(["sigmoid", "relu"]), scores)
            weights = weights if keep is None else keep.where(weights, 0)
        else:
            if keep is not None:
                scores = keep.where(scores, self.pick([-math.inf] * 3 + [-1e4]))
            weights = scores.softmax(-1)
        y = weights.cast(v.dtype) @ v
        if self.chance(0.1):  # As PyTorch's own attention treats a row that is wholly masked.
            y = (scores.max(-1, True) == -math.inf).where(0, y)
        if self.chance(0.25):
            y *= self.input(y.shape).sigmoid()
        extras = [[]] * 5 + [[scores.logsumexp(-1)], [scores.max(-1)], [weights]]
        return [self.epilogue(y) if self.chance(0.2) else y, *self.pick(extras)]

    def mask(self, m, n):
        dtype = self.pick(["i32", "i64"])
        rows, columns = (self.builder.iota([m, n], axis, dtype) for axis in (0, 1))
        reach = self.pick([1, 16, 50, 130])
        masks = [
            *[lambda: columns <= rows] * 3,
            lambda: columns >= rows,
            lambda: columns < rows,  # The first row is wholly masked.
            lambda: columns + reach <= rows,  # And here, whole tiles of rows.
            lambda: ~(columns > rows + reach),
            lambda: (columns <= rows) & (rows - columns < reach),
            lambda: abs(rows - columns) <= reach,
            lambda: (columns <= rows) | (columns < reach),
            lambda: columns < reach,
            lambda: columns <= rows * 2,
            lambda: columns < abs(self.input([1, 1], dtype)),
            lambda: self.input([n], "bool"),
            lambda: self.input([m, n], "bool") & (columns <= rows),
            lambda: self.input([m, 1], "bool"),
        ]
        return self.pick(masks)()

    def mlp(self):
        m, hidden = self.size("m"), self.size("n")
        narrow, out = (self.pick([16, 32, 40, 64, 128, 7]) for _ in "io")
        x = self.operand(m, narrow)
        h = x.linear(self.operand(hidden, narrow)) * 0.125
        h = self.op(self.pick(_ACTIVATIONS), h)
        if self.chance(0.3):
            h *= x.linear(self.operand(hidden, narrow))
        h = h.clip(-100, 100).cast(self.dtype)
        if self.chance(0.2):
            return [self.operand(out, m) @ h]
        if self.chance(0.3):
            return [x + h @ self.operand(hidden, narrow)]
        return [self.epilogue(h.linear(self.operand(out, hidden)))]

    def loss(self):
        m, n, k = map(self.size, "mnk")
        x, w = self.operand(m, k), self.operand(n, k)
        logits = x.linear(w).cast("f32") * 0.125
        if self.chance(0.5):
            return [logits.logsumexp(-1) - logits.gather(self.input([m, 1], "i64"), -1)[:, 0]]
        distances = w.cast("f32").square().sum(-1) - logits
        return [distances.min(-1), distances.argmin(-1)]


def _plain(size):
    return str(size) if size.constant is None else size.constant
