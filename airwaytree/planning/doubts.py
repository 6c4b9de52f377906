"""Which lobes' and segments' sizes are left open by a bronchus that was not found."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import product

import numpy as np

from airwaytree.arrays import Floats, Indices
from airwaytree.labeling.nomenclature import lobe_of

# Of a territory, which it is expected to have swapped with missing ones. Taking bronchi out of deep trees moves a
# volume by up to three times the expectation.
MOST_SWAPPED = 0.03


class Doubts:
    """Counts each territory's cells, and how many it is expected to have swapped on account of each missing one."""

    def __init__(self, found: Collection[str]) -> None:
        self.found = found
        self._sizes = defaultdict[str, float](float)
        self._swapped = defaultdict[str, dict[str, float]](lambda: defaultdict(float))

    def add(self, segments: Sequence[str], chances: Floats, winners: Indices) -> None:
        """For N cells that these S segments compete for: their (S, N) probabilities, and which got each cell."""
        won = (winners == np.arange(len(segments))[:, None]).astype(np.float32)
        confusion = won @ chances.T
        for segment, cells in zip(segments, won.sum(axis=1).tolist(), strict=True):
            self._sizes[segment] += cells
            self._sizes[str(lobe_of(segment))] += cells
        for (row, segment), (column, missing) in product(enumerate(segments), repeat=2):
            if missing not in self.found and missing != segment:
                lobes = {str(lobe_of(segment)), str(lobe_of(missing))}
                blamed = missing if lobe_of(missing) in self.found else str(lobe_of(missing))
                for code in (segment, *(lobes if len(lobes) > 1 else ())):
                    self._swapped[code][blamed] += float(confusion[row, column] + confusion[column, row])

    def open_sizes(self, settled_lobes: Collection[str]) -> dict[str, list[str]]:
        """The territories whose size is open, each with the missing ones that are most to blame.

        A segment's is open whenever its lobe's is, or another of its lobe is missing: segments vary so much that one
        which the model puts far away may be the next neighbour. `settled_lobes` have borders that were seen.
        """

        def blamed(code: str) -> list[str]:
            swapped, lobe = self._swapped[code], str(lobe_of(code))
            if code != lobe and (culprits := [one for one in swapped if lobe_of(one) == lobe] or blamed(lobe)):
                return culprits
            if lobe in settled_lobes or sum(swapped.values()) <= MOST_SWAPPED * self._sizes[code]:
                return []
            return [one for one, cells in swapped.items() if cells >= max(swapped.values()) / 5]

        return {code: culprits for code in self._sizes if (culprits := blamed(code))}
