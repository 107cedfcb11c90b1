"""Pictures in groups of like ones, so that a person can label many at once."""

import numpy as np

from edgeunidg.teaching.head import Space
from edgeunidg.types import Floats

_MOST_GROUPS = 12
_ALIKE = 0.05  # the squared distance, where a typical picture lies 1 from the middle, that is not worth a group


def groups(features: Floats, blocks: tuple[int, ...]) -> list[list[int]]:
    """Their rows. After the largest group, each is the least like those before it, so that the first few are varied."""
    z = Space(blocks, features.mean(0))(features)
    found = _clusters(z)
    centres = np.stack([z[rows].mean(0) for rows in found])
    order, nearest = [int(np.argmax(list(map(len, found))))], np.full(len(found), np.inf)
    while len(order) < len(found):
        nearest = np.minimum(nearest, ((centres - centres[order[-1]]) ** 2).sum(1))
        nearest[order] = -1
        order.append(int(nearest.argmax()))
    return [found[index] for index in order]


def _clusters(z: Floats) -> list[list[int]]:
    """Ward's, with like rows side by side. The light install has no SciPy."""
    products, sizes = (z @ z.T).astype(float), np.ones(len(z))
    costs = products.diagonal() + products.diagonal()[:, None] - 2 * products
    np.fill_diagonal(costs, np.inf)
    found = {row: [row] for row in range(len(z))}
    while len(found) > 1:
        one, other = divmod(int(costs.argmin()), len(z))
        cost, both = costs[one, other], sizes[one] + sizes[other]
        apart = cost * both / (2 * sizes[one] * sizes[other])
        if len(found) <= min(_MOST_GROUPS, len(z) ** 0.5 + 1) and apart > _ALIKE:
            break
        joined = (sizes[one] + sizes) * costs[one] + (sizes[other] + sizes) * costs[other] - sizes * cost
        costs[one] = costs[:, one] = joined / (both + sizes)
        costs[other] = costs[:, other] = np.inf
        sizes[one] = both
        found[one] += found.pop(other)
    return list(found.values())
