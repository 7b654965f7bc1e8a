"""Names that are unique, and that TensorFlow accepts."""

import re

from tensorlet._ext.recording import Names as Names


def legal_name(name: str) -> str:
    """What TensorFlow accepts as the name of a node or a variable."""
    cleaned = re.sub(r"[^\w./-]", "_", name, flags=re.ASCII)
    return cleaned if cleaned[:1].isalnum() else f"node{cleaned}"
