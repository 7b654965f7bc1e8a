"""Keeps the right versions of each model loaded, as their folders come and go.

One thread refreshes while another reads, so what readers see is replaced whole, never changed.
"""

import contextlib
import gc
import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tensorlet.core.display import inert
from tensorlet.core.errors import InvalidArgumentError, NotFoundError, OpError
from tensorlet.protos.serving_pb2 import ModelConfig, ModelVersionStatus
from tensorlet.serving.loading import Loader
from tensorlet.serving.version import Version

_log = logging.getLogger(__package__)

_MAX_STATUSES = 100  # of past versions, for each model


class Choice(NamedTuple):
    """What a request asks for. With neither a number nor a label, that is the newest version."""

    name: str
    number: int | None = None
    label: str | None = None


class Model:
    """A base path.

    Attributes:
        versions: Those that are served, newest first.
        choices: The same, under every choice that leads to one.
    """

    def __init__(self, config: ModelConfig, loader: Loader) -> None:
        self.config = config
        self.versions: Mapping[int, Version] = {}
        self.choices: Mapping[Choice, Version] = {}
        self.statuses: Mapping[int, ModelVersionStatus] = {}
        self._loader = loader
        self._seen: dict[Path, Hashable] = {}  # each folder's files at the last refresh
        self._tried: dict[int, Hashable] = {}  # each version's files when it was last loaded

    def refresh(self, config: ModelConfig, waits: bool) -> None:
        """If it `waits`, a folder is loaded only when it has not changed since the last refresh."""
        folders = _version_folders(Path(config.base_path))
        policy = config.model_version_policy
        if policy.HasField("specific"):
            folders = {each: folders[each] for each in folders if each in policy.specific.versions}
        is_latest = policy.WhichOneof("policy_choice") in (None, "latest")
        count = max(policy.latest.num_versions, 1) if is_latest else len(folders)
        versions: dict[int, Version] = {}
        seen, is_waiting = {}, False
        for number in sorted(folders, reverse=True):
            if len(versions) == count:
                break
            folder = folders[number]
            files = seen[folder] = _listing(folder)
            is_settled = not waits or self._seen.get(folder) == files
            is_new = is_settled and self._tried.get(number) != files
            loaded = self._load(number, folder, files) if is_new else None
            if version := loaded or self.versions.get(number):
                versions[number] = version
            elif not is_settled and number not in self._tried:
                is_waiting = True
        self._seen = seen
        if not versions or is_waiting:  # Nothing goes before what may replace it has come.
            versions = dict(sorted({**self.versions, **versions}.items(), reverse=True))
        self._publish(versions, self.config if is_waiting else config)

    def _load(self, number: int, folder: Path, files: Hashable) -> Version | None:
        title = f"version {number} of {self.config.name!r}"
        is_served = number in self.versions
        self._tried[number] = files
        if not is_served:
            self._report(number, "LOADING")
        try:
            version = self._loader.load(self.config.name, number, folder)
            if _listing(folder) != files:
                raise OpError("its files changed while it was loading")
        except Exception as error:
            _log.error("%s cannot be loaded: %s", title, inert(str(error)))
            if not is_served:
                self._report(number, "END", error)
            return None
        for key, fault in version.faults.items():
            _log.warning("signature %r of %s cannot run: %s", key, title, inert(str(fault)))
        return version

    def _publish(self, versions: Mapping[int, Version], config: ModelConfig) -> None:
        previous, name = self.versions, config.name
        numbers = {Choice(name, label=label): each for label, each in config.version_labels.items()}
        numbers |= {Choice(name, number): number for number in versions}
        numbers[Choice(name)] = max(versions, default=-1)
        self.choices = {key: versions[each] for key, each in numbers.items() if each in versions}
        self.config, self.versions = config, versions
        for number, version in versions.items():
            if previous.get(number) is not version:
                self._report(number, "AVAILABLE")
                _log.info("serving version %d of %r", number, config.name)
        for number in previous.keys() - versions.keys():
            self._report(number, "END")
            del self._tried[number]
            _log.info("unloaded version %d of %r", number, config.name)

    def _report(self, number: int, state: str, error: Exception | None = None) -> None:
        code = getattr(error, "error_code", OpError.error_code) if error else 0
        outcome = {"error_code": code, "error_message": inert(str(error or ""))}
        status = ModelVersionStatus(version=number, state=state, status=outcome)
        newest = sorted({**self.statuses, number: status}.items(), reverse=True)
        self.statuses = {
            number: status
            for age, (number, status) in enumerate(newest)
            if age < _MAX_STATUSES or status.state != ModelVersionStatus.END
        }


class Repository:
    def __init__(self, loader: Loader) -> None:
        self.models: Mapping[str, Model] = {}
        self._loader = loader
        self._has_garbage = False
        self._complaints: dict[str, str] = {}

    @property
    def is_ready(self) -> bool:
        return all(model.versions for model in self.models.values())

    def start(self, configs: Iterable[ModelConfig]) -> None:
        """Raises if a base path is missing, or has versions of which none can be loaded."""
        self.models = {config.name: Model(config, self._loader) for config in configs}
        for name, model in self.models.items():
            model.refresh(model.config, waits=False)
            if model.statuses and not model.versions:
                reason = next(iter(model.statuses.values())).status.error_message
                raise OpError(f"no version of {name!r} can be loaded: {reason}")
            if not model.versions:
                _log.warning("waiting for a version of %r in %r", name, model.config.base_path)

    def refresh(self, configs: Iterable[ModelConfig]) -> None:
        if self._has_garbage:
            gc.collect()  # A model has cycles, and by now its last requests have been answered.
        before = self._loaded()
        wanted = {config.name: config for config in configs}
        self.models = {
            name: self.models.get(name) or Model(config, self._loader)
            for name, config in wanted.items()
        }
        for name, model in self.models.items():
            with self.reporting(f"the base path of {name!r}"):
                model.refresh(wanted[name], waits=True)
        self._has_garbage = before != self._loaded()

    @contextlib.contextmanager
    def reporting(self, subject: str) -> Iterator[None]:
        """Logs a failure to read something, once, and lets the server go on as it is."""
        try:
            yield
            self._complaints.pop(subject, None)
        except (OSError, ValueError) as error:
            if self._complaints.get(subject) != str(error):
                _log.error("cannot read %s: %s", subject, inert(str(error)))
            self._complaints[subject] = str(error)

    def find(self, choice: Choice) -> Version:
        model = self.models.get(choice.name)
        if version := model and model.choices.get(choice):
            return version
        number = self._number(choice)
        name = f"{choice.name:.200}"
        request = f"Latest({name})" if number is None else f"Specific({name}, {number})"
        raise NotFoundError(f"Servable not found for request: {request}")

    def statuses(self, choice: Choice) -> list[ModelVersionStatus]:
        model = self.models.get(choice.name)
        number = self._number(choice)
        known = model.statuses if model else {}
        if found := [status for each, status in known.items() if number in (None, each)]:
            return found
        which = "any versions" if number is None else f"version {number}"
        raise NotFoundError(f"Could not find {which} of model {choice.name:.200}")

    def _number(self, choice: Choice) -> int | None:
        if not choice.name:
            raise InvalidArgumentError("Missing model name in request.")
        if choice.label is None:
            return choice.number
        model = self.models.get(choice.name)
        if model is None or choice.label not in model.config.version_labels:
            raise InvalidArgumentError(f"Unrecognized servable version label: {choice.label:.200}")
        return model.config.version_labels[choice.label]

    def _loaded(self) -> set[int]:
        return {id(each) for model in self.models.values() for each in model.versions.values()}


def _version_folders(base: Path) -> dict[int, Path]:
    """Even those that are incomplete, so that they are reported. A lone model is version 1."""
    if base.is_file() or any(base.glob("saved_model.pb*")):
        return {1: base}
    return {
        int(folder.name): folder
        for folder in sorted(base.iterdir())
        if folder.name.isdecimal() and int(folder.name) < 2**63 and folder.is_dir()
    }


def _listing(path: Path) -> Hashable:
    """Differs once a file is added, removed, written or made readable."""
    found = set()
    below = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in [path] if path.is_file() else below:
        with contextlib.suppress(OSError):  # It has just gone.
            status = os.stat(file)
            found.add((file, status.st_size, status.st_ctime_ns))
    return path, frozenset(found)
