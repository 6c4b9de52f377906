"""The lungs as a mask gives them: one label, a label a lung, or a label a lobe."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from airwaytree.images.mask import Mask


@dataclass(frozen=True, eq=False)
class Lungs:
    """Which part is which lung or lobe is not stated here. `planning` learns it from the airways."""

    parts: tuple[Mask, ...]  # one a label, all on one grid; some may be empty
    cut_off: bool = False  # the scan does not hold the whole of them

    @cached_property
    def mask(self) -> Mask:
        """All parts together."""
        starts, stops = np.hstack([[part.starts, part.stops] for part in self.parts])
        return self.parts[0].with_runs(starts, stops)

    @property
    def volume_mm3(self) -> float | None:
        """None if they are cut off."""
        return None if self.cut_off else self.mask.volume_mm3
