"""The `tensorlet` command."""

import importlib
import os
import sys
from collections.abc import Sequence

from tensorlet.cli.arguments import parse_arguments
from tensorlet.core.display import inert

_ERROR = 2  # A command itself returns 1 for a model that fails its check or comparison.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    options = parse_arguments(argv)
    try:
        status: int = importlib.import_module(f"tensorlet.cli.{options.command}").main(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return _BROKEN_PIPE
    except Exception as error:
        lines = (str(error) or type(error).__name__).expandtabs(2).split("\n")
        print("tensorlet: error:", "\n".join(map(inert, lines)), file=sys.stderr)
        return _ERROR
    return status
