"""The types by which `tl.function` tells whether a trace can serve a call.

An object chooses its own with a method `__tf_tracing_type__(context)` that returns a TraceType.
"""

from tensorlet._ext.encoder import SignatureContext
from tensorlet._ext.trace_type import make_function_signature
from tensorlet.core.specs import TraceType

__all__ = ["SignatureContext", "TraceType", "make_function_signature"]
