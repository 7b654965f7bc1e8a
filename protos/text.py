"""The text format."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

M = TypeVar("M", bound=Message)

_ANY_TYPE = "[type.googleapis.com/"


def parse_text(text: str | bytes, kind: type[M]) -> M:
    """Parses a message, skipping fields that our schemas lack. Raises protobuf's DecodeError."""
    from google.protobuf import text_format

    try:
        source = text.decode("utf-8-sig") if isinstance(text, bytes) else text
        # An Any that is written out in full names its type, in TensorFlow's package.
        source = source.replace(f"{_ANY_TYPE}tensorflow.", f"{_ANY_TYPE}tensorlet.")
        return text_format.Parse(source, kind(), allow_unknown_field=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise DecodeError(str(error)) from None
