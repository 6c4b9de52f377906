"""Made-up trees that are no person's airways. They share no code with those that the networks train on."""

import numpy as np

from airwaytree import Tree
from airwaytree.arrays import unit


def random_tree(rng):
    parents, points = [-1], [np.array([[0, 0, 60.0], [0, 0, 0]])]
    for branch in range(1, 127):
        parents.append((branch - 1) // 2)
        start, end = points[parents[-1]]
        points.append(np.array([end, end + 0.6 * (end - start) + rng.normal(0, 8, 3)]))
    return Tree.from_branches(parents, points)


def rodent_like(rng):
    """Two long axial airways with side branches, and on the right a cranial, a middle and an accessory lobe."""
    parents, points, radii = [], [], []

    def add(parent, heading, length, radius):
        start = points[parent][-1] if parents else np.array([0, 0, length])
        parents.append(parent)
        points.append(np.array([start, start + unit(heading) * length]))
        radii.append(np.full(2, radius))
        return len(parents) - 1

    def axis(parent, heading, radius, first_length, lobes=()):
        lobes, length = list(lobes), first_length
        while radius > 0.09:
            parent = add(parent, heading, length * rng.lognormal(0, 0.2), radius)
            if radius * 0.55 > 0.09:
                aside = lobes.pop(0) if lobes else unit(np.cross(heading, rng.normal(size=3))) + 0.5 * unit(heading)
                axis(parent, aside + rng.normal(0, 0.15, 3), radius * rng.uniform(0.45, 0.62), 2.5 * radius)
            heading, radius, length = unit(heading) + rng.normal(0, 0.1, 3), 0.84 * radius, 2.4 * radius

    trachea = add(-1, np.array([0, 0, -1.0]), 10.0, 0.65)
    axis(trachea, np.array([0.45, -0.1, -1]), 0.62, 1.8, np.array([[1, 0, 0.4], [0.6, 0.8, -0.3], [-0.6, 0.7, -0.5]]))
    axis(trachea, np.array([-0.65, -0.1, -1]), 0.5, 4.2, np.array([[-1, 0.3, 0.3]]))
    return Tree.from_branches(parents, points, radii).simplified()[0]
