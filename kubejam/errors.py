"""The exception and the warning that a `Cluster` adds to Python's own."""

from typing import Any


class ApiError(ValueError):
    """The API has refused one of the test's own reads or writes."""

    def __init__(self, message: str, status: int, reason: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status code, such as 404."""
        self.reason = reason
        """The reason in the Status, such as `NotFound`."""
        self.details = details or {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.status, self.reason, self.details)


class NotEmulatedWarning(UserWarning):
    """The test has stored something that a real cluster would act on, and kubejam does not."""
