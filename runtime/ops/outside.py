"""The ops that reach beyond a model's own tensors, whether or not we implement them.

This table only explains and reports. What makes a model safe is that an op without a kernel never
runs, and that kernels touch files only through their scope.
"""

import re
from collections.abc import Mapping
from typing import Any

_STANDARD_STREAMS = ("stdout", "stderr", "log(info)", "log(warning)", "log(error)")

_OPS_BY_REACH = {
    "reads files": r"""
        ReadFile | MatchingFiles(Dataset)? | Restore(Slice)? | LoadAndRemapMatrix
        | GenerateVocabRemapping | InitializeTableFromTextFile | ImmutableConst | RecordInput
        | (WholeFile|TextLine|FixedLengthRecord|TFRecord|LMDB)Reader | ReaderRead(UpTo)?
        | (TextLine|FixedLengthRecord|TFRecord|CSV|LMDB|Sql|Load|SnapshotChunk)Dataset
        | ListSnapshotChunksDataset | SnapshotDatasetReader
    """,
    "writes files": r"""
        WriteFile | Save(Slices|Dataset)? | MergeV2Checkpoints | DatasetToTFRecord
        | (Cache|Snapshot)Dataset | CreateSummary(File|Db)Writer | (Flush|Close)?SummaryWriter
        | Write\w*Summary | ImportEvent
    """,
    "configures file systems": "FileSystemSetConfiguration",
    "uses the network": r"""
        DataServiceDataset | RegisterDataset | DistributedSave | RemoteCall | _?(Host)?(Send|Recv)
        | Collective\w+ | Rpc\w* | TryRpc
    """,
    "runs Python": "PyFunc | PyFuncStateless | EagerPyFunc",
    "ends the process": "Abort",
}
_PREFIX_AND_VERSION = re.compile(r"^Experimental|V\d+$")


def reaches_outside(op_name: str, attrs: Mapping[str, Any]) -> str | None:
    """What a node would do outside its model, such as "reads files", or None."""
    base_name = _PREFIX_AND_VERSION.sub("", op_name)
    if base_name == "Print":
        return None if attrs.get("output_stream", "stderr") in _STANDARD_STREAMS else "writes files"
    if base_name == "FixedUnigramCandidateSampler":
        return "reads files" if attrs.get("vocab_file") else None
    if base_name.startswith("Debug") and attrs.get("debug_urls"):
        return "writes files or uses the network"
    for reach, names in _OPS_BY_REACH.items():
        if re.fullmatch(names, base_name, re.VERBOSE):
            return reach
    return None
