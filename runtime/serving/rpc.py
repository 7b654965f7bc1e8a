"""Serving's gRPC API. Our messages have a package of their own, so methods are named by hand."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from tensorlet.core.errors import InvalidArgumentError, OpError, require
from tensorlet.protos import serving_pb2 as pb
from tensorlet.serving import messages
from tensorlet.serving.admission import Gate
from tensorlet.serving.metrics import STATUS_CODES, Labels
from tensorlet.serving.repository import Choice, Repository
from tensorlet.serving.scheduler import Scheduler
from tensorlet.serving.version import Job, Version

_PACKAGE = "tensorflow.serving"
_MAX_ERROR_LENGTH = 1024  # It travels in a header, and clients refuse long ones.


class RpcApi:
    def __init__(self, repository: Repository, gate: Gate, scheduler: Scheduler) -> None:
        self._repository = repository
        self._gate = gate
        self._scheduler = scheduler

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        prediction = {
            "Predict": self._inference("Predict", pb.PredictRequest, messages.predict),
            "Classify": self._inference("Classify", pb.ExamplesRequest, messages.classify),
            "Regress": self._inference("Regress", pb.ExamplesRequest, messages.regress),
            "GetModelMetadata": _method(pb.GetModelMetadataRequest, self._metadata),
        }
        model = {"GetModelStatus": _method(pb.GetModelStatusRequest, self._status)}
        return [
            grpc.method_handlers_generic_handler(f"{_PACKAGE}.PredictionService", prediction),
            grpc.method_handlers_generic_handler(f"{_PACKAGE}.ModelService", model),
        ]

    def _inference(self, method: str, kind: Any, read: Callable[[Version, Any], Job]) -> Any:
        async def infer(request: Any, size: int) -> Any:
            choice = _choice(request.model_spec)
            with self._gate.admit(Labels(choice.name, method, "GRPC")) as ticket:
                ticket.reserve(max(size, messages.weight(request)))
                version = self._repository.find(choice)
                return await self._scheduler.answer(read, version, request, ticket.size)

        return _method(kind, infer)

    async def _metadata(self, request: pb.GetModelMetadataRequest, _: int) -> Any:
        fields = set(request.metadata_field)
        require(fields == {"signature_def"}, "metadata_field must be 'signature_def'")
        version = self._repository.find(_choice(request.model_spec))
        response = pb.GetModelMetadataResponse(model_spec=version.spec())
        packed = response.metadata["signature_def"]
        packed.type_url = f"type.googleapis.com/{_PACKAGE}.SignatureDefMap"
        packed.value = version.definitions.SerializeToString()
        return response

    async def _status(self, request: pb.GetModelStatusRequest, _: int) -> Any:
        statuses = self._repository.statuses(_choice(request.model_spec))
        return pb.GetModelStatusResponse(model_version_status=statuses)


def _method(kind: Any, answer: Callable[[Any, int], Awaitable[Any]]) -> Any:
    """`answer` takes a request and its size."""

    async def handle(data: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
        try:
            response: bytes = (await answer(_parse(kind, data), len(data))).SerializeToString()
        except OpError as error:
            await context.abort(STATUS_CODES[error.error_code], error.message[:_MAX_ERROR_LENGTH])
        return response

    return grpc.unary_unary_rpc_method_handler(handle)


def _parse(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise InvalidArgumentError(f"the request is malformed: {error}") from None


def _choice(spec: pb.ModelSpec) -> Choice:
    number = spec.version.value if spec.HasField("version") else None
    return Choice(spec.name, number, spec.version_label if spec.HasField("version_label") else None)
