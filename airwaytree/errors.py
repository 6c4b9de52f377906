"""The one error that users are meant to see."""

from collections.abc import Mapping

# Where a script's author finds each setting. The command and the panels have their own such tables.
IN_PYTHON = {
    "labels": "Choose with the `labels` setting.",
    "root": "Give the top of the trachea with the `root` setting.",
    "orientation": "Say how the subject lies with the `orientation` setting.",
    "atlas": "Give that atlas with the `atlas` setting.",
}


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
