"""Serving's REST API, as an ASGI application."""

import asyncio
import dataclasses
import functools
import re
import zlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, TypeAlias

from tensorlet._ext.tickets import Ticket
from tensorlet.core import errors
from tensorlet.core.display import inert
from tensorlet.core.errors import OpError
from tensorlet.serving import rest_json
from tensorlet.serving.admission import Gate, TooLargeError
from tensorlet.serving.metrics import Labels
from tensorlet.serving.repository import Choice, Repository
from tensorlet.serving.scheduler import Scheduler

Event: TypeAlias = Mapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Event]]
Send: TypeAlias = Callable[[Event], Awaitable[None]]

_MODEL_PATH = re.compile(
    r"/v1/models(?:/(?P<name>[^/:]+))?(?:/versions/(?P<number>\d{1,19})|/labels/(?P<label>[^/:]+))?"
    r"(?::(?P<method>predict|classify|regress)|/(?P<metadata>metadata))?",
    re.IGNORECASE | re.ASCII,
)
_READERS = {
    "Predict": rest_json.predict,
    "Classify": rest_json.classify,
    "Regress": rest_json.regress,
}
_HTTP_STATUSES = {
    errors.CancelledError.error_code: 499,
    errors.InvalidArgumentError.error_code: 400,
    errors.DeadlineExceededError.error_code: 504,
    errors.NotFoundError.error_code: 404,
    errors.AlreadyExistsError.error_code: 409,
    errors.PermissionDeniedError.error_code: 403,
    errors.ResourceExhaustedError.error_code: 429,
    errors.FailedPreconditionError.error_code: 400,
    errors.AbortedError.error_code: 409,
    errors.OutOfRangeError.error_code: 400,
    errors.UnimplementedError.error_code: 501,
    errors.UnavailableError.error_code: 503,
    errors.UnauthenticatedError.error_code: 401,
}
_JSON = (b"content-type", b"application/json")
_TEXT = (b"content-type", b"text/plain; version=0.0.4; charset=utf-8")
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS


@dataclasses.dataclass(frozen=True, slots=True)
class _Route:
    verb: str
    choice: Choice
    labels: Labels
    is_predict: bool


@functools.lru_cache(256)
def _route(path: str) -> _Route | None:
    if not (match := _MODEL_PATH.fullmatch(path)):
        return None
    number = int(match["number"]) if match["number"] else None
    choice = Choice(match["name"] or "", number, match["label"])
    method = (match["method"] or match["metadata"] or "status").title()
    verb = "POST" if match["method"] else "GET"
    return _Route(verb, choice, Labels(choice.name, method, "REST"), method == "Predict")


class RestApi:
    def __init__(
        self,
        repository: Repository,
        gate: Gate,
        scheduler: Scheduler,
        metrics_paths: Collection[str],
    ) -> None:
        self._repository = repository
        self._gate = gate
        self._scheduler = scheduler
        self._metrics_paths = metrics_paths

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        verb, path = scope["method"], scope["path"]
        route = _route(path)
        status, kind = 200, _JSON
        try:
            if route and route.verb == verb == "POST":
                with self._gate.admit(route.labels) as ticket:
                    event = await receive()
                    request = event.get("body", b"")
                    if event.get("more_body"):
                        request = await self._read_rest(request, ticket, scope, receive)
                    ticket.reserve(len(request))
                    body = None
                    if route.is_predict and not self._scheduler.is_batching:
                        lane = self._repository.find(route.choice).quick_lane
                        if order := lane.submit(request, rest_json.prediction):
                            await order
                            body = order.answer()
                    body = body or await self._infer(route, request, ticket)
            elif path in self._metrics_paths:
                kind, body = _TEXT, self._gate.metrics.page()
            else:
                body = self._describe(verb, path, route)
        except OpError as error:
            is_too_large = isinstance(error, TooLargeError)
            status = 413 if is_too_large else _HTTP_STATUSES.get(error.error_code, 500)
            body = rest_json.dumps({"error": error.message.encode(errors="replace").decode()})
        headers = [kind, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _infer(self, route: _Route, body: bytes, ticket: Ticket) -> bytes:
        if body.startswith(_GZIP_MAGIC):
            body = await asyncio.to_thread(_unzip, body, self._gate.capacity.request_bytes + 1)
            ticket.reserve(len(body))
        read, version = _READERS[route.labels.method], self._repository.find(route.choice)
        answer: bytes = await self._scheduler.answer(read, version, body, len(body))
        # The other requests that are ready then run before any is sent, while caches are warm.
        await asyncio.sleep(0)
        return answer

    async def _read_rest(
        self, first: bytes, ticket: Ticket, scope: Event, receive: Receive
    ) -> bytes:
        self._gate.check_size(int(dict(scope["headers"]).get(b"content-length", 0)))
        body = bytearray(first)
        while True:
            ticket.reserve(len(body))
            event = await receive()
            if event["type"] == "http.disconnect":
                raise errors.CancelledError("the client has gone")
            body += event["body"]
            if not event.get("more_body"):
                return bytes(body)

    def _describe(self, verb: str, path: str, route: _Route | None) -> bytes:
        if route and route.verb == verb and route.labels.method == "Status":
            return rest_json.status(self._repository.statuses(route.choice))
        if route and route.verb == verb:
            return rest_json.metadata(self._repository.find(route.choice))
        if path == "/health":
            if not self._repository.is_ready:
                raise errors.UnavailableError("a model has no version to serve")
            return rest_json.dumps({"status": "ok"})
        fault = errors.InvalidArgumentError if path.startswith("/v1/") else errors.NotFoundError
        raise fault(f"Malformed request: {verb} {inert(path[:200])}")


def _unzip(body: bytes, limit: int) -> bytes:
    try:
        return zlib.decompressobj(_GZIP_WINDOW).decompress(body, limit)
    except zlib.error as error:
        raise ValueError(f"the body is not valid gzip: {error}") from None
