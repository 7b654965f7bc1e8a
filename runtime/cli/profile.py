"""`tensorlet profile`: the time that a signature spends in each op."""

import json
from argparse import Namespace
from dataclasses import asdict

from tensorlet.cli.inputs import complete_call
from tensorlet.cli.terminal import print_json, progress
from tensorlet.engine.profiling import profile

_RUNS = 3


def main(options: Namespace) -> int:
    call = complete_call(options)
    with progress("profiling"):
        call.run()  # The first call also compiles.
        report = min((profile(call.run) for _ in range(_RUNS)), key=lambda each: each.seconds)
    if options.trace:
        options.trace.write_text(json.dumps(report.chrome_trace()))
    if options.json:
        timings = {
            "seconds": report.seconds,
            "by_op": list(map(asdict, report.by_op)),
            "by_node": list(map(asdict, report.by_node)),
        }
        print_json(call.describe() | timings)
    else:
        call.print_description()
        print(f"\n{report.table(options.top)}")
    return 0
