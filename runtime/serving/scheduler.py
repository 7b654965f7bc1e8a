"""Decides where a request runs: on the event loop, on a worker thread, or in a batch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any, TypeVar

from tensorlet.serving.batching import Batcher, row_count
from tensorlet.serving.config import Batching
from tensorlet.serving.version import Job, Version

Request = TypeVar("Request")

_SMALL_BYTES = 1 << 16


class Scheduler:
    def __init__(self, workers: int, batching: Batching | None) -> None:
        self._executor = ThreadPoolExecutor(workers, "tensorlet-serve")
        self.is_batching = bool(batching)
        self._batcher = batching and Batcher(batching, self._executor, workers)

    async def answer(
        self,
        read: Callable[[Version, Request], Job],
        version: Version,
        request: Request,
        size: int,
    ) -> Any:
        if size <= _SMALL_BYTES:
            job = read(version, request)
        else:
            job = await self._in_thread(read, version, request)
        if self._batcher and (rows := row_count(job)):
            results = await self._batcher.submit(job, rows)
            if results is not None and _is_small(results):
                return job.respond(results)
            if results is not None:
                return await self._in_thread(job.respond, results)
        if size <= job.endpoint.pace.quick_bytes:
            return _run(job, size)
        return await self._in_thread(_run, job, size)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _in_thread(self, work: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(self._executor, work, *arguments)


def _run(job: Job, size: int) -> Any:
    """Answers, and notes whether requests of this size are quick."""
    endpoint, start = job.endpoint, monotonic()
    answer = job.respond(endpoint.signature(**job.inputs))
    endpoint.pace.note(size, monotonic() - start)
    return answer


def _is_small(results: dict[str, Any]) -> bool:
    return sum(each.nbytes for each in results.values()) <= _SMALL_BYTES
