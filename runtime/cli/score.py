"""`tensorlet score`: calls a signature on each row of a file."""

import signal
import sys
from argparse import Namespace

from tensorlet.cli.models import load_signature
from tensorlet.core.extras import require_extra
from tensorlet.scoring.binding import Binding, listing
from tensorlet.scoring.scorer import Scorer

_BAR = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"


def main(options: Namespace) -> int:
    require_extra("pyarrow", "this command")
    tqdm = require_extra("tqdm", "this command").tqdm
    from tensorlet.scoring.files import CsvOptions, score_file

    signature = load_signature(options).signature
    binding = Binding(signature, options.keep, options.columns, options.allow_missing)
    scorer = Scorer(binding, options.outputs, options.batch_size)
    csv = CsvOptions(options.encoding, options.decimal_comma)
    # As an interruption, being terminated also removes the unfinished output.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tqdm(total=1, bar_format=_BAR, leave=False, disable=None) as bar:

            def report(count: int, fraction: float) -> None:
                bar.set_description_str(f"{count:,} rows", refresh=False)
                bar.update(min(fraction, 1) - bar.n)

            score_file(scorer, options.input, options.output, csv, report)
    finally:
        signal.signal(signal.SIGTERM, previous)
    if binding.filled and not options.columns:
        print(
            f"input {binding.filled!r} took the columns {listing(binding.columns)}", file=sys.stderr
        )
    return 0
