"""With this folder on PYTHONPATH, a process lacks what Slicer does not bundle, unless a panel has offered it."""

import os
import sys

NOT_BUNDLED = "matplotlib networkx skimage jinja2 tqdm threadpoolctl zlib_ng torch pyro pandas numba distributed"

MISSING = set(NOT_BUNDLED.split()) - set(os.environ.get("OFFERED_PACKAGES", "").split())


class Refuser:
    @staticmethod
    def find_spec(name, *_):
        if name in MISSING:
            raise ModuleNotFoundError(f"Slicer does not bundle {name}", name=name)


# An editable install would put the checkout back within reach.
sys.meta_path[:] = [Refuser, *(finder for finder in sys.meta_path if "editable" not in repr(finder).lower())]
