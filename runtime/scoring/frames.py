"""`tl.score`: scores a table that is in memory."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core.extras import require_extra
from tensorlet.exchange.values import blame
from tensorlet.functions.concrete import Signature
from tensorlet.scoring.binding import Binding, listing
from tensorlet.scoring.scorer import Scorer
from tensorlet.scoring.sources import CHUNK_ROWS


def score(
    model: Any,
    table: Any,
    *,
    keep: Sequence[str] | str = (),
    outputs: Sequence[str] | str = (),
    columns: Sequence[str] | str = (),
    allow_missing: bool = False,
    batch_size: int | None = None,
) -> Any:
    """Calls a model on each row of a table, as `tensorlet score` does on a file.

    Args:
        model: A signature, or a loaded model that has `serving_default` or only one signature.
        table: A pandas DataFrame, or whatever `pyarrow.table` takes, such as an Arrow table.
        keep: Columns to pass through unchanged, before the outputs.
        outputs: The outputs to give. By default, all.
        columns: Those that together fill the input that has no column of its name. By default,
            all that are neither inputs nor kept.
        allow_missing: Makes a null NaN or an empty string, rather than an error.
        batch_size: Rows in one call. By default it suits their width.

    Returns:
        A DataFrame with the same index if it was given one, and otherwise an Arrow table.

    Raises:
        ValueError, InvalidArgumentError: The columns do not fit, or a row, counted from 1, is bad.
    """
    pa = require_extra("pyarrow", "scoring a table")
    from tensorlet.scoring.arrow import ArrowRows, output_columns

    binding = Binding(_signature(model), _names(keep), _names(columns), allow_missing)
    scorer = Scorer(binding, _names(outputs), batch_size)
    is_frame = hasattr(table, "iloc")
    data = pa.table(_used_columns(table, binding) if is_frame else table)
    batches = data.to_batches(CHUNK_ROWS) or [pa.RecordBatch.from_pylist([], data.schema)]
    parts, start = [], 0
    for batch in [each for each in batches if len(each)] or batches[:1]:
        parts += scorer.score(ArrowRows(batch, start))
        start += len(batch)
    results = output_columns(parts)
    names = list(map(str, table.columns)) if is_frame else data.schema.names
    kept = scorer.kept(names)
    if not is_frame:
        return pa.table({name: data[column] for name, column in kept.items()} | results)
    frame = table.iloc[:, list(map(names.index, kept.values()))].set_axis(list(kept), axis=1)
    return frame.assign(**{key: column.to_pandas().array for key, column in results.items()})


def _signature(model: Any) -> Signature:
    signatures = getattr(model, "signatures", {})
    keys = [key for key in signatures if not key.startswith("__saved_model_")]
    signature = signatures.get(keys[0] if len(keys) == 1 else "serving_default", model)
    if not isinstance(signature, Signature):
        raise TypeError(
            f"expected a signature, or a model with a default one; got one with {listing(keys)}"
        )
    return signature


def _names(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _used_columns(frame: Any, binding: Binding) -> dict[str, Any]:
    """The others may hold what Arrow cannot. In a column of floats, NaN stays a value."""
    import pyarrow as pa

    names = list(map(str, frame.columns))
    used = {}
    for name in binding.used(names):
        series = frame.iloc[:, names.index(name)]
        with blame(f"column {name!r}"):
            used[name] = pa.array(series, from_pandas=series.dtype.kind != "f")
    return used
