"""Errors whose message is one line that tells the user what to do."""


class StreamRecError(Exception):
    """The command line prints these without a traceback."""


class InputError(StreamRecError, ValueError):
    """An argument, setting or file that cannot be used as given."""


class UnknownIdError(StreamRecError, LookupError):
    """A question about a user or item that the model does not hold."""


class FilterError(InputError):
    """A fault in an expression. `parameter` names the option that holds it, and `position` counts from 0."""

    def __init__(self, message: str, parameter: str = "where", position: int = 0) -> None:
        super().__init__(message)
        self.parameter, self.position = parameter, position
