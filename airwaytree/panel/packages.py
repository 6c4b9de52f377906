"""Offers to install what Slicer does not bundle, at the moment when it is first needed."""

from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

from airwaytree.errors import InputError
from airwaytree.scene.i18n import tr as _

_REQUIREMENTS = {"pyro": "pyro-ppl", "zlib_ng": "zlib-ng"}  # where the name to install is not the name to import


def ensure(*modules: str) -> None:
    missing = [_REQUIREMENTS.get(module, module) for module in modules if find_spec(module) is None]
    if not missing:
        return
    try:
        import_module("slicer.packaging").pip_ensure(missing, requester="AirwayTreeAnalysis")
    except Exception as error:  # declined, or pip failed
        message = _("This needs Python packages that were not installed: {names}. Try again while online, and accept.")
        raise InputError(message.format(names=", ".join(missing))) from error


def ensure_torch(*others: str) -> None:
    """PyTorch comes through its own extension, which picks the build that suits the computer. Then the others."""
    if find_spec("torch") is None:
        if find_spec("PyTorchUtils") is None:
            raise InputError(_("This needs the PyTorch extension. Install it from the Extensions Manager."))
        if import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch(askConfirmation=True) is None:
            raise InputError(_("PyTorch was not installed, and this needs it."))
    ensure(*others)
    if version("numpy") != np.__version__:  # as on macOS, whose last PyTorch for Intel needs numpy 1
        message = _("Installing PyTorch changed numpy from {old} to {new}. Save your work, and restart Slicer.")
        raise InputError(message.format(old=np.__version__, new=version("numpy")))
