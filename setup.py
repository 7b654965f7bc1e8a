"""Builds the schemas and the extensions. Everything declarative is in pyproject.toml."""

import os
import platform
import shutil
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from grpc_tools import protoc
from setuptools import Extension, find_packages, setup

FOLDERS = {"tensorlet": "runtime", "tensorlet._ext": "_ext", "tensorlet.protos": "protos"}
STAGE = Path("build/stage")

INSTRUCTION_SETS = {"baseline": []}
if platform.machine() in ("x86_64", "AMD64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = [f"-mavx512{part}" for part in ("f", "dq", "bw", "vl")] + ["-mfma"]

COMPILE_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv"]
# Tiles are written once over their sizes, and only inlining turns those into constants.
VECTOR_FLAGS = [
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
    "--param=max-completely-peeled-insns=4000",
    "-ffp-contract=fast",
]
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "boundscheck": False,
    "cdivision": True,
    "wraparound": False,
}


def stage(folder: str, pattern: str) -> list[Path]:
    """Copies sources to their import paths, which is where Cython and protoc look for them."""
    copies = []
    for source in sorted(Path(folder).rglob(pattern)):
        copy = STAGE / "tensorlet" / source
        copy.parent.mkdir(parents=True, exist_ok=True)
        copies.append(Path(shutil.copy2(source, copy)))
    return copies


def generate_schemas() -> None:
    sources = map(str, stage("protos", "*.proto"))
    bundled = Path(protoc.__file__).with_name("_proto")
    outputs = [f"--python_out={STAGE}", f"--pyi_out={STAGE}"]
    if protoc.main(["protoc", f"-I{STAGE}", f"-I{bundled}", *outputs, *sources]):
        sys.exit("protoc could not compile the schemas")
    for module in (STAGE / "tensorlet/protos").glob("*_pb2.py*"):
        shutil.copy2(module, "protos")


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        name,
        [str(source)],
        depends=[str(header) for header in Path("_ext").rglob("*.h")],
        include_dirs=["_ext", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=COMPILE_FLAGS + flags + os.environ.get("TENSORLET_CFLAGS", "").split(),
    )


def extensions() -> list[Extension]:
    """One extension a module, except that `vector` modules get one for each instruction set."""
    stage("_ext", "__init__.py")
    stage("_ext", "*.pxd")
    modules = cythonize(
        [
            Extension(".".join(source.relative_to(STAGE).with_suffix("").parts), [str(source)])
            for source in stage("_ext", "*.pyx")
        ],
        include_path=[str(STAGE)],
        compiler_directives=DIRECTIVES,
        nthreads=os.cpu_count(),
    )
    built = []
    for module in modules:
        package, _, name = module.name.rpartition(".")
        source = Path(module.sources[0])
        if package != "tensorlet._ext.vector":
            built.append(extension(module.name, source, []))
            continue
        for variant, flags in INSTRUCTION_SETS.items():
            Path("_ext/vector", variant).mkdir(exist_ok=True)  # for builds in place
            copy = Path(shutil.copy2(source, source.with_stem(f"{name}_{variant}")))
            built.append(extension(f"{package}.{variant}.{name}", copy, VECTOR_FLAGS + flags))
    return built


def packages() -> list[str]:
    nested = [f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder)]
    return [*FOLDERS, *nested]


if __name__ == "__main__":
    compiling = "sdist" not in sys.argv
    if compiling:
        generate_schemas()
    setup(
        packages=packages(),
        package_dir=FOLDERS,
        package_data={"": ["py.typed", "*.pyi"]},
        include_package_data=False,
        ext_modules=extensions() if compiling else [],
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
