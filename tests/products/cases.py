"""Products whose boxes sit awkwardly in memory, with their exact answers."""

import numpy as np
from numerics_cases import Case, ones

F16 = np.float16


def _beside_nines(columns):
    return Case(
        lambda b, x, w, nines: [b.concat(x.linear(w) / 64, nines, axis=1)],
        lambda: [
            ones(32, 64, dtype=F16),
            ones(columns, 64, dtype=F16),
            np.full((32, 64 - columns), 9, F16),
        ],
        [np.broadcast_to(np.where(np.arange(64) < columns, 1, 9), (32, 64))],
    )


def _from_column(start):
    def inputs():
        x = np.full((64, 128), np.nan, F16)
        x[:, start : start + 64] = 1
        return [x, ones(64, 64, dtype=F16)]

    return Case(lambda b, x, w: [x[:, start : start + 64] @ w], inputs, [np.full((64, 64), 64)])


DESCRIPTOR_CASES = {
    "descriptor store": _beside_nines(35),
    "descriptor store of whole units": _beside_nines(40),
    "descriptor load": _from_column(3),
    "descriptor load of whole units": _from_column(8),
}
