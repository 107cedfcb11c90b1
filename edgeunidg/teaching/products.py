"""Products between rows, in the stream's own thread."""

import numpy as np

from edgeunidg.types import Floats


def dots(rows: Floats, others: Floats) -> Floats:
    """For each frame. Not by BLAS, whose threads would spin and take the cores from the encoders."""
    return np.einsum("ik,jk->ij", rows, np.ascontiguousarray(others))
