"""Decides whether a request is taken on, and when it is given up."""

import asyncio
from time import monotonic

from tensorlet._ext.tickets import Ledger, Ticket
from tensorlet.core import errors
from tensorlet.core.errors import OpError
from tensorlet.exchange.values import BAD_VALUE
from tensorlet.serving.config import Capacity
from tensorlet.serving.metrics import Metrics
from tensorlet.serving.repository import Repository

_DEADLINE_CHECK_SECONDS = 0.05


class TooLargeError(errors.ResourceExhaustedError):
    """A request is beyond the limit on one request's size."""


class Gate(Ledger):
    """What a request causes while it holds its ticket leaves as an OpError."""

    def __init__(self, capacity: Capacity, repository: Repository) -> None:
        super().__init__(capacity.requests, capacity.request_bytes)
        self.capacity = capacity
        self.metrics = Metrics(repository, self)

    def check_size(self, size: int) -> None:
        if size > self.capacity.request_bytes:
            raise TooLargeError(
                f"a request may have {self.capacity.request_bytes:,} bytes (--max_request_bytes)"
            )

    async def enforce_deadlines(self) -> None:
        """One clock for all requests: a timer for each would cost as much as a small model."""
        while True:
            await asyncio.sleep(_DEADLINE_CHECK_SECONDS)
            latest_start = monotonic() - self.capacity.seconds
            for ticket in self.tickets:
                if ticket.start > latest_start:
                    break
                if not ticket.is_late:
                    ticket.is_late = ticket.task.cancel()

    def _check_bytes(self, size: int, total: int) -> None:
        self.check_size(size)
        if total > self.capacity.total_bytes:
            raise errors.UnavailableError(f"the queue is full, with {self.bytes:,} bytes")

    def _fail(self, ticket: Ticket, error: BaseException | None) -> None:
        kind, message = self._explain(ticket, error)
        self.metrics.record_failure(ticket.labels, kind.error_code)
        if message:
            raise kind(message) from None

    def _explain(self, ticket: Ticket, error: BaseException | None) -> tuple[type[OpError], str]:
        """An error that gets no message here goes on as it is."""
        if error is None:
            count = f"{len(self.tickets)} requests (--max_queued_requests)"
            return errors.UnavailableError, f"the queue is full, with {count}"
        if isinstance(error, OpError):
            return type(error), ""
        if isinstance(error, asyncio.CancelledError):
            if not ticket.is_late:
                return errors.CancelledError, ""
            ticket.task.uncancel()
            limit = f"{self.capacity.seconds:g} s (--rest_api_timeout_in_ms)"
            return errors.DeadlineExceededError, f"the request took more than {limit}"
        if isinstance(error, BAD_VALUE):
            return errors.InvalidArgumentError, str(error)
        if isinstance(error, MemoryError):
            return errors.ResourceExhaustedError, "the request needs more memory than there is"
        return errors.InternalError, ""
