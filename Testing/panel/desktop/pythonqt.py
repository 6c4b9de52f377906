"""Slicer's `qt` module, as PythonQt presents it, over real PySide6 objects.

Like PythonQt it looks for a Qt property first, so `spin.value()` and `button.typo = 1` fail here too. Enums are ints,
and a slot is given as many arguments as it has parameters. It is stricter in one way: a wrong signal signature raises.
"""

import enum
import inspect
import sys

from PySide6 import QtCore, QtWidgets


def raw(value):
    """The PySide6 object behind a proxy."""
    return value._object if isinstance(value, Proxy) else value


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, QtCore.QObject | QtWidgets.QTableWidgetItem):
        return Proxy(value)
    return value


class Proxy:
    def __init__(self, wrapped):
        self.__dict__["_object"] = wrapped

    def _property(self, name):
        if not isinstance(self._object, QtCore.QObject):
            return None
        meta = self._object.metaObject()
        index = meta.indexOfProperty("objectName" if name == "name" else name)
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if found := self._property(name):
            return wrap(found.read(self._object))
        member = getattr(self._object, name)
        return lambda *arguments: wrap(member(*map(raw, arguments)))

    def __setattr__(self, name, value):
        found = self._property(name)
        if not found or not found.write(self._object, value):
            raise AttributeError(f"cannot set {name!r} on {type(self._object).__name__}")

    def connect(self, signature, slot):
        known = signature in getattr(self._object, "CPP_SIGNALS", ())
        if not known and self._object.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"no signal {signature}")
        parameters = inspect.signature(slot).parameters.values()
        count = None if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(parameters)

        def call(*arguments):
            try:
                slot(*(() if signature.endswith("()") else arguments)[:count])
            except Exception:
                sys.excepthook(*sys.exc_info())  # Qt carries on after a failed slot; the `scene` fixture does not

        getattr(self._object, signature.split("(")[0]).connect(call)


def constructor(qt_class):
    return lambda *arguments: Proxy(qt_class(*map(raw, arguments)))
