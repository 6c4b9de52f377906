"""Plain thinning by scikit-image: an independent account of where a mask's centerline runs."""

import networkx as nx
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import cKDTree
from skimage.morphology import skeletonize

from airwaytree.tree.profiles import resampled

MIN_LEAF_MM = 5.0


def thinned(image):
    """The RAS points of the largest piece's skeleton after 5 mm pruning, and each one's distance from the wall."""
    lumen = _largest(np.pad(sitk.GetArrayViewFromImage(image), 1), np.ones((3, 3, 3)))
    lumen = ~_largest(~lumen, None)  # cavities are reported repairs, and thinning would wrap a shell round each
    spacing = np.array(image.GetSpacing()[::-1])
    voxels = np.argwhere(skeletonize(lumen))
    graph = nx.Graph()
    for one, other in cKDTree(voxels).query_pairs(1.8):
        graph.add_edge(one, other, weight=np.linalg.norm((voxels[one] - voxels[other]) * spacing))
    graph = nx.minimum_spanning_tree(graph)
    spurs = []
    for tip in [node for node, degree in graph.degree if degree == 1]:
        path, length = [tip], 0.0
        while graph.degree[path[-1]] < 3 and (onward := set(graph[path[-1]]) - set(path[-2:])):
            path.append(onward.pop())
            length += graph.edges[path[-2:]]["weight"]
        spurs += path[:-1] if length < MIN_LEAF_MM else []
    voxels = voxels[sorted(set(graph) - set(spurs))]
    wall = np.argwhere(ndimage.binary_dilation(lumen) & ~lumen)
    points = [image.TransformIndexToPhysicalPoint((voxel[::-1] - 1).tolist()) for voxel in voxels]
    return np.multiply(points, [-1, -1, 1]), cKDTree(wall * spacing).query(voxels * spacing)[0]


def _largest(array, structure):
    pieces, _ = ndimage.label(array, structure)
    return pieces == np.bincount(pieces.ravel())[1:].argmax() + 1


def shares_covered(extraction, points, depths):
    """The share of thinning's points within one local radius of the tree, by four readings.

    The first is the point's own distance from the wall, which is least where thinning is furthest off centre. The
    second is the lumen's radius there, if that is more. The third leaves out the points that the second misses and that
    lie as close to a reported spur or cut loop. The fourth instead allows for thinning's rounding to voxels.
    """
    dense = resampled(extraction.tree, 0.1)
    distances, nearest = cKDTree(dense.points).query(points)
    radii = np.maximum(depths, dense.radii[nearest])
    covered = distances <= radii
    removals = [np.linspace(way[:-1], way[1:], 12).reshape(-1, 3) for way in extraction.pruned + extraction.cut]
    removed = ~covered & (cKDTree(np.vstack([np.empty((0, 3)), *removals])).query(points)[0] <= radii)
    rounding = np.linalg.norm(extraction.mask.spacing) / 2
    return [
        np.mean(flags) for flags in (distances <= depths, covered, covered[~removed], distances <= radii + rounding)
    ]


def points_outside(tree, image):
    """How many of the tree's points, bridges aside, are not in the mask."""
    lps = (tree.points[~tree.bridged] * [-1, -1, 1]).tolist()
    return sum(not image[image.TransformPhysicalPointToIndex(point)] for point in lps)
