"""The text format."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

M = TypeVar("M", bound=Message)


def parse_text(text: str | bytes, kind: type[M]) -> M:
    """Parses a message, skipping fields that our schemas lack. Raises protobuf's DecodeError."""
    from google.protobuf import text_format

    try:
        return text_format.Parse(text, kind(), allow_unknown_field=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise DecodeError(str(error)) from None
