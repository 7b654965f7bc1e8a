"""Optional dependencies, imported when an op or a command first needs them."""

import importlib
import importlib.util
from types import ModuleType

from tensorlet.core.errors import UnimplementedError
from tensorlet.core.locks import imported_on_use

PACKAGES = {
    "images": ("PIL", "simplejpeg"),
    "scipy": ("scipy",),
    "score": ("pyarrow", "tqdm"),
    "serve": ("grpc", "httptools", "orjson", "prometheus_client", "uvicorn", "uvloop"),
    "text": ("icu", "sentencepiece"),
}
"""What each extra lets us import."""


def require_extra(module_name: str, user: str = "this op") -> ModuleType:
    """Imports a module that an extra provides, or says how to install it."""
    package = module_name.partition(".")[0]
    imported_on_use.add(package)
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise UnimplementedError(describe_need(package, user)) from error


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def describe_need(package: str, user: str) -> str:
    extra = next(extra for extra, packages in PACKAGES.items() if package in packages)
    return (
        f"{user} needs {package}, which is in tensorlet's {extra!r} extra: "
        f'run `pip install ".[{extra}]"` in your clone of tensorlet'
    )
