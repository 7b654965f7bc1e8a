"""Builds protocol messages from what is easy to write."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from google.protobuf import text_format

from tensorlet import protos
from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.errors import InvalidArgumentError


def function_from_text(text: str) -> protos.FunctionDef:
    """A FunctionDef for `Runtime.create_function`. A misspelt field is an error."""
    try:
        return text_format.Parse(text, protos.FunctionDef())
    except text_format.ParseError as error:
        raise InvalidArgumentError(f"the text is not a FunctionDef: {error}") from None


def make_example(features: Mapping[str, Any]) -> bytes:
    """A serialized Example. Each feature is a value or an array of strings, integers or floats."""
    return protos.Example(features=_features(features)).SerializeToString(deterministic=True)


def make_sequence_example(
    context: Mapping[str, Any], feature_lists: Mapping[str, Iterable[Any]]
) -> bytes:
    """A serialized SequenceExample. A feature list has one feature for each step."""
    lists = {
        name: protos.FeatureList(feature=[_feature(name, step) for step in steps])
        for name, steps in feature_lists.items()
    }
    record = protos.SequenceExample(
        context=_features(context), feature_lists=protos.FeatureLists(feature_list=lists)
    )
    return record.SerializeToString(deterministic=True)


def _features(features: Mapping[str, Any]) -> protos.Features:
    return protos.Features(feature={name: _feature(name, each) for name, each in features.items()})


def _feature(name: str, values: Any) -> protos.Feature:
    if isinstance(values, list | tuple) and not values:
        return protos.Feature()  # It has no kind, so it suits a parser of any.
    try:
        array = to_array(values).ravel()
        if array.dtype == dtypes.STRING:
            return protos.Feature(bytes_list={"value": array.tolist()})
        if array.dtype.kind in "biu":
            integers = array.astype(np.int64) if array.dtype == dtypes.BOOL else array
            return protos.Feature(int64_list={"value": to_array(integers, dtypes.INT64).tolist()})
        return protos.Feature(float_list={"value": to_array(array, dtypes.FLOAT32).tolist()})
    except TypeError as error:
        raise TypeError(f"feature {name!r}: {error}") from None
