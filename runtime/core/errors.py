"""Errors, under TensorFlow's class names."""


class OpError(Exception):
    """The base of every error that loading or running a model raises."""

    error_code = 2

    def __init__(self, *args: object) -> None:
        """Takes a message, or TensorFlow's `(node_def, op, message)`."""
        super().__init__(*(args[2:] if len(args) == 3 else args))

    @property
    def message(self) -> str:
        return str(self)


class CancelledError(OpError):
    error_code = 1


class UnknownError(OpError):
    error_code = 2


class InvalidArgumentError(OpError):
    error_code = 3


class DeadlineExceededError(OpError):
    error_code = 4


class NotFoundError(OpError):
    error_code = 5


class AlreadyExistsError(OpError):
    error_code = 6


class PermissionDeniedError(OpError):
    error_code = 7


class ResourceExhaustedError(OpError):
    error_code = 8


class FailedPreconditionError(OpError):
    error_code = 9


class AbortedError(OpError):
    error_code = 10


class OutOfRangeError(OpError):
    error_code = 11


class UnimplementedError(OpError):
    error_code = 12


class InternalError(OpError):
    error_code = 13


class UnavailableError(OpError):
    error_code = 14


class DataLossError(OpError):
    error_code = 15


class UnauthenticatedError(OpError):
    error_code = 16


class UnsupportedOpError(UnimplementedError, NotFoundError):
    """A call reaches ops that have no kernel. TensorFlow reports those as not found."""


def require(condition: object, message: str) -> None:
    """Raises InvalidArgumentError unless the condition holds."""
    if not condition:
        raise InvalidArgumentError(message)
