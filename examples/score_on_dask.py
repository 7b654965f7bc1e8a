"""Scores a dataset on a Dask cluster, with the model that train_example.py saved.

    pip install "dask[distributed]"
    python examples/score_on_dask.py [FOLDER] [--scheduler ADDRESS]

The model travels to each worker once, as a pickle, so workers need no copy of its folder.
"""

import argparse
import contextlib
from collections import Counter
from typing import Any

import dask.array as da
import numpy as np
import numpy.typing as npt
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

import tensorlet as tl


class ModelPlugin(WorkerPlugin):
    """Dask unpickles a plugin once on every worker, also on those that join later."""

    name = "tensorlet-model"

    def __init__(self, folder: str) -> None:
        # A worker runs one task on each of its threads, so a call must keep to one thread.
        self.model = tl.Runtime(threads=1).load(folder)


def classify(points: npt.NDArray[np.float32]) -> Any:
    """Runs on a worker, whose threads share the model."""
    model = get_worker().plugins[ModelPlugin.name].model
    return model.signatures["serving_default"](points=points)["label"]


def score(client: Client, folder: str, points: da.Array) -> Any:
    client.register_plugin(ModelPlugin(folder))
    labels = points.map_blocks(classify, drop_axis=1, meta=np.empty(0, object))
    return client.compute(labels).result()


def local_cluster() -> LocalCluster:
    return LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores random points on a Dask cluster.")
    parser.add_argument("folder", nargs="?", default="build/example_model")
    parser.add_argument("--scheduler", help="its address; by default, a local cluster is started")
    options = parser.parse_args()

    points = da.random.default_rng(0).normal(size=(1_000_000, 2), chunks=(50_000, 2))
    cluster = contextlib.nullcontext(options.scheduler) if options.scheduler else local_cluster()
    with cluster as address, Client(address) as client:
        labels = score(client, options.folder, points.astype(np.float32))
    for label, count in Counter(labels).most_common():
        print(f"{label.decode()}  {count:,}")


if __name__ == "__main__":
    main()
