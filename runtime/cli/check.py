"""`tensorlet check`: what would stop a model from running, found without running it."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorlet.cli.catalog import Entry, list_entries, serving
from tensorlet.cli.models import choose_signature, open_packages, tags_of
from tensorlet.cli.terminal import print_json, print_table, progress
from tensorlet.compiler.support import describe_unsupported, is_supported
from tensorlet.core import dtypes, extras
from tensorlet.core.display import inert
from tensorlet.core.errors import OpError
from tensorlet.graph.form import Node, Value
from tensorlet.ops.outside import reaches_outside
from tensorlet.saved_model.package import Package

READS_FILES = "reads files"

_SHARD_NAMERS = ("ShardedFilename", "ShardedFilespec")
_NODES_NAMED = 3


class Finding(NamedTuple):
    """A node that cannot run here or reaches outside, or a function that cannot be read."""

    problem: str
    op: str | None = None
    node: str | None = None
    reach: str | None = None


def main(options: Namespace) -> int:
    with progress("reading the model"):
        packages = open_packages(options)
    reports = [_report(package, options.signature_def) for package in packages]
    is_ok = not any(_failed(report) for report in reports)
    if options.json:
        print_json({"ok": is_ok, "meta_graphs": reports})
    else:
        for report in reports:
            _print(report)
    return 0 if is_ok else 1


def findings(package: Package, entry: Entry) -> Iterator[Finding]:
    try:
        graph = entry.graph()
    except OpError as error:
        yield Finding(str(error))
        return
    readable = {package.variables_path, *package.files.assets}
    own_paths = {
        value
        for position, value in enumerate(graph.arguments, -len(graph.arguments))
        if entry.own_files.get(position) in readable
    }
    for node in graph.walk():
        name = node.op.name
        reach = reaches_outside(name, node.attrs)
        if reach and not (reach == READS_FILES and _path_read(node) in own_paths):
            yield Finding(f"{name} {reach}", name, node.name, reach)
        elif not is_supported(node):
            yield Finding(f"{describe_unsupported(node)} is not supported", name, node.name)
        elif absent := _missing_package(node):
            yield Finding(extras.describe_need(absent, name), name, node.name)


def _missing_package(node: Node) -> str | None:
    absent = [package for package in node.op.needs if not extras.is_installed(package)]
    if absent and node.op.loop and dtypes.name_of(node.attrs["T"]) in {"float32", *dtypes.HALVES}:
        return None
    return next(iter(absent), None)


def _path_read(node: Node) -> Value | None:
    """Each op that we have for reading files takes the path as its first string."""
    if not is_supported(node):
        return None
    path = next((value for value in node.inputs if value.dtype == dtypes.STRING), None)
    return path.node.inputs[0] if path and path.node.op.name in _SHARD_NAMERS else path


def _report(package: Package, key: str | None) -> dict[str, Any]:
    entries = list_entries(package)
    if key is not None:
        keys = [entry.name for entry in entries if entry.kind == "signature"]
        entries = serving(choose_signature(keys, key), entries)
    found: dict[tuple[str, str], dict[Finding, None]] = {}
    for number, entry in enumerate(entries, 1):
        with progress(f"checking function {number:,} of {len(entries):,}"):
            of_all_traces = found.setdefault((entry.kind, entry.name), {})
            of_all_traces.update(dict.fromkeys(findings(package, entry)))
    needed = {(entry.kind, entry.name) for entry in entries if entry.is_needed}
    functions = [
        {
            "kind": kind,
            "name": name,
            "needed": (kind, name) in needed,
            "findings": [each._asdict() for each in found[kind, name]],
        }
        for kind, name in sorted(found, key=lambda pair: (pair[0] != "signature", pair))
    ]
    return {"tags": tags_of(package), "functions": functions}


def _print(report: dict[str, Any]) -> None:
    """A Keras model has thousands of functions, so those that pass are only counted."""
    rows = []
    functions = report["functions"]
    for function in functions:
        problems = _problems(function["findings"])
        if not problems and function["kind"] == "signature":
            problems = ["ok"]
        rows += [(function["kind"], function["name"], problem) for problem in problems]
    print(f"MetaGraph with tag set '{inert(','.join(report['tags']))}'")
    print_table(rows, indent=2)
    failed = len(_failed(report))
    others = sum(bool(function["findings"]) for function in functions) - failed
    print(f"  {len(functions):,} checked, {failed:,} failed")
    if others:
        print(f"  {others:,} more cannot run, but no signature needs them.")


def _failed(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [each for each in report["functions"] if each["findings"] and each["needed"]]


def _problems(found: list[dict[str, Any]]) -> list[str]:
    places: dict[str, list[str]] = {}
    for finding in found:
        places.setdefault(finding["problem"], []).append(finding["node"])
    return [problem + _where(nodes) for problem, nodes in sorted(places.items())]


def _where(nodes: list[str]) -> str:
    if not any(nodes):
        return ""
    others = len(nodes) - _NODES_NAMED
    return f", at {', '.join(nodes[:_NODES_NAMED])}" + f" and {others:,} more" * (others > 0)
