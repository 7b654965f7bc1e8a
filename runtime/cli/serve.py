"""`tensorlet serve`: answers TensorFlow Serving's clients."""

import functools
import logging
from argparse import Namespace
from collections.abc import Sequence

from tensorlet.cli.models import settings_of
from tensorlet.core.extras import PACKAGES, require_extra
from tensorlet.core.machine import usable_cpus
from tensorlet.protos.serving_pb2 import ModelConfig
from tensorlet.serving.config import Batching, Capacity, read_metrics_path, read_models
from tensorlet.serving.loading import Loader


def main(options: Namespace) -> int:
    for package in PACKAGES["serve"]:
        require_extra(package, "this command")
    from tensorlet.serving.server import Server

    if options.port == options.rest_api_port:
        raise ValueError("--port and --rest_api_port must differ, and only one may be 0")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    seconds = options.rest_api_timeout_in_ms / 1000
    settings = settings_of(options)
    settings.time_limit = seconds
    batching, monitoring = options.batching_parameters_file, options.monitoring_config_file
    if batching and not options.enable_batching:
        raise ValueError("--batching_parameters_file needs --enable_batching")
    workers = options.rest_api_num_threads or max(usable_cpus(), 2)
    Server(
        read_models=functools.partial(_models, options),
        loader=Loader(settings, options.tag_set, options.enable_model_warmup),
        capacity=Capacity(seconds, options.max_request_bytes, options.max_queued_requests, workers),
        batching=Batching.read(batching)
        if batching
        else Batching()
        if options.enable_batching
        else None,
        host=options.host,
        rest_port=options.rest_api_port,
        grpc_port=options.port,
        poll_seconds=options.file_system_poll_wait_seconds,
        config_seconds=options.model_config_file_poll_wait_seconds,
        metrics_path=read_metrics_path(monitoring) if monitoring else "",
    ).run()
    return 0


def _models(options: Namespace) -> Sequence[ModelConfig]:
    if options.model_config_file:
        return read_models(options.model_config_file)
    if options.model and not options.model_base_path:
        name, path = options.model.resolve().name, options.model
    elif options.model_base_path and not options.model:
        name, path = "default", options.model_base_path
    else:
        raise ValueError("name one model, by position, --model_base_path or --model_config_file")
    return [ModelConfig(name=options.model_name or name, base_path=str(path.absolute()))]
