"""The bodies of REST requests and responses."""

import functools
from collections.abc import Iterable
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from tensorlet._ext.predict_writer import PredictWriter
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.exchange import serving_json, values
from tensorlet.exchange.records import example_of
from tensorlet.protos.serving_pb2 import ModelVersionStatus
from tensorlet.serving import examples
from tensorlet.serving.metrics import STATUS_CODES
from tensorlet.serving.version import Job, Version

_MAX_CONTEXT_BYTES = 1 << 30  # once repeated for each example


def predict(version: Version, body: bytes) -> Job:
    name, inputs, count = version.reader.read(body) or read_any(version, body)
    endpoint = version.endpoint(name, InvalidArgumentError)
    return Job(endpoint, inputs, lambda results: prediction(results, count))


prediction = PredictWriter(
    write_numbers=functools.partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY),
    write_any=lambda results, count: dumps(serving_json.response(results, count)),
).write


def classify(version: Version, body: bytes) -> Job:
    return _with_results(examples.classify(version, *_examples(body)))


def regress(version: Version, body: bytes) -> Job:
    return _with_results(examples.regress(version, *_examples(body)))


def status(statuses: Iterable[ModelVersionStatus]) -> bytes:
    listed = [_fields(each) for each in statuses]
    for each in listed:
        each["status"]["error_code"] = STATUS_CODES[each["status"]["error_code"]].name
    return dumps({"model_version_status": listed})


def metadata(version: Version) -> bytes:
    definitions = {"signature_def": _fields(version.definitions)}
    return dumps({"model_spec": _fields(version.spec()), "metadata": definitions})


def dumps(value: Any) -> bytes:
    written = orjson.dumps(value, serving_json.plain, orjson.OPT_SERIALIZE_NUMPY)
    # orjson writes null where Serving writes NaN and Infinity.
    return serving_json.dumps(value).encode() if b"null" in written else written


def _parse(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # It refuses NaN and Infinity, which Serving takes.
        with values.blame("JSON Parse error"):
            return serving_json.parse(body)


def _signature_name(request: dict[str, Any]) -> str:
    name = request.get("signature_name", "")
    if type(name) is not str:
        raise InvalidArgumentError('"signature_name" must be a string')
    return name


def read_any(version: Version, body: bytes) -> tuple[str, dict[str, Array], int | None]:
    """As the native reader, for what that declines: rarer forms, and faults."""
    request = serving_json.check_request(_parse(body))
    name = _signature_name(request)
    signature = version.endpoint(name, InvalidArgumentError).signature
    inputs = serving_json.request_inputs(signature, request)
    values.require_inputs(signature, inputs)
    return name, inputs, serving_json.instance_count(request)


def _examples(body: bytes) -> tuple[str, list[bytes]]:
    request = _parse(body)
    listed = request.get("examples") if type(request) is dict else None
    if type(listed) is not list:
        raise InvalidArgumentError('expected an object with a list of "examples"')
    context = _record(request.get("context", {}))
    is_bounded = len(context) * len(listed) <= _MAX_CONTEXT_BYTES
    require(is_bounded, "the context takes more than 1 GiB when it is added to every example")
    return _signature_name(request), examples.in_context(context, map(_record, listed))


def _record(example: Any) -> bytes:
    require(type(example) is dict, "an example must be a JSON object")
    features = {
        name: map(_feature_value, given if type(given) is list else [given])
        for name, given in example.items()
    }
    return example_of(features).SerializeToString()


def _feature_value(value: Any) -> Any:
    if type(value) in (str, dict):
        return values.as_array(value, dtypes.STRING).item()
    return int(value) if type(value) is bool else value


def _with_results(job: Job) -> Job:
    return Job(job.endpoint, job.inputs, lambda results: dumps({"results": job.respond(results)}))


def _fields(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
