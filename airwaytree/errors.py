"""The one error that users are meant to see, and plain words for the system's."""

import errno
from collections.abc import Mapping
from typing import NamedTuple

# Where a script's author finds each setting. The command and the panels have their own such tables.
IN_PYTHON = {
    "labels": "Choose with the `labels` setting.",
    "root": "Give the top of the trachea with the `root` setting.",
    "orientation": "Say how the subject lies with the `orientation` setting.",
    "dicom": "Give its DICOM folder as `ct`.",
    "atlas": "Give that atlas with the `atlas` setting.",
}


class Note(NamedTuple):
    """Something a user should know about a result: a short flag for tables, and a sentence for people."""

    flag: str
    message: str


class InputError(ValueError):
    """Something a user gave us cannot be used. The message is one line that names the cause and the remedy.

    Where the remedy is one of the settings, give its name as `setting`, and leave out how to reach it.
    """

    def __init__(self, message: str, setting: str | None = None) -> None:
        super().__init__(message, setting)
        self.message, self.setting = message, setting

    def __str__(self) -> str:
        return self.worded(IN_PYTHON)

    def worded(self, remedies: Mapping[str, str]) -> str:
        """The message, then an interface's own sentence on where its users find the setting."""
        return f"{self.message} {remedies.get(self.setting or '', '')}".rstrip()

    def within(self, context: str) -> "InputError":
        """The same error, after a few words on where it arose."""
        return type(self)(f"{context}: {self.message}", self.setting)


class NotAMaskError(InputError):
    """The image can be read, but it is not a segmentation."""


_SYSTEM_REMEDIES = {
    errno.ENOSPC: "The disk is full. Free some space, or write the results elsewhere.",
    errno.EDQUOT: "Your disk quota is used up. Free some space, or write the results elsewhere.",
    errno.EACCES: "Close it if it is open in another program, such as Excel, and check its permissions.",
    errno.EPERM: "Check its permissions.",
    errno.EROFS: "Write the results to a disk that is not read-only.",
    errno.ELOOP: "A symbolic link on this path leads back to itself. Correct or remove the link.",
    errno.EEXIST: "A file or a broken link stands where a folder is needed. Choose another path.",
    **dict.fromkeys([errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG], "Check the path."),
}


def explained(error: OSError, path: object = None) -> str:
    """One line with the file, the cause and the remedy. `path` is the file, if the error does not know it."""
    if not error.strerror:
        return str(error)
    path = error.filename2 or error.filename or path
    return f"{f'{path}: ' if path else ''}{error.strerror}. {_SYSTEM_REMEDIES.get(error.errno or 0, '')}".rstrip()
