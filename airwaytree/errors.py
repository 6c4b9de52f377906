"""The one error that users are meant to see."""


class InputError(ValueError):
    """Something a user gave us cannot be used. The message is one line that names the cause and the remedy."""
