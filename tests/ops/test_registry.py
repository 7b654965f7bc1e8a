"""The declarations agree with TensorFlow's registry, with our index of them and with the manual."""

import runpy
import subprocess
import sys

from tensorflow.python.framework import op_def_registry

from tensorlet.graph.attributes import decode_attr
from tensorlet.graph.decoder import signature_of
from tensorlet.ops import registry
from tensorlet.ops.signature import REQUIRED, Attr, implied_attrs
from tensorlet.protos import OpDef


def arguments_of(declared, protos):
    return tuple(
        argument._replace(is_reference=proto.is_ref)
        for argument, proto in zip(declared, protos, strict=True)
    )


def differences(ours, definition):
    theirs = signature_of(definition)
    if ours.inputs != arguments_of(theirs.inputs, definition.input_arg):
        yield "inputs"
    if ours.outputs != arguments_of(theirs.outputs, definition.output_arg):
        yield "outputs"
    yield from ours.attrs.keys() - {attr.name for attr in definition.attr}
    from_inputs = implied_attrs(ours.inputs)
    for proto in definition.attr:
        attr = ours.attrs.get(proto.name, Attr("absent"))
        if attr.kind.replace("bytes", "string") != proto.type:
            yield proto.name
        elif not proto.HasField("default_value"):
            if attr.default is not REQUIRED:
                yield f"default of {proto.name}"
        elif attr.default is REQUIRED and proto.type == "type" and proto.name in from_inputs:
            continue  # the inputs give its value
        elif attr.default is REQUIRED or attr.default != decode_attr(
            attr.kind, proto.default_value, None
        ):
            yield f"default of {proto.name}"


def test_signatures_and_defaults_are_tensorflows():
    wrong = {}
    for name in registry.families():
        definition = OpDef.FromString(op_def_registry.get(name).SerializeToString())
        if found := list(differences(registry.get(name).signature, definition)):
            wrong[name] = found
    assert not wrong


LIST_DECLARATIONS = """
import importlib, inspect, pkgutil
from tensorlet import ops
from tensorlet.ops import registry

class Recorder(dict):
    def __setitem__(self, name, op):
        module = next(f for f in inspect.stack(0) if f.function == "<module>")
        print(name, inspect.getmodulename(module.filename))

for name in sorted(registry._OPS):
    print(name, registry.families()[name])
registry._OPS = Recorder()
for module in pkgutil.iter_modules(ops.__path__):
    importlib.import_module(f"tensorlet.ops.{module.name}")
"""


def test_the_index_has_each_declaration_once():
    printed = subprocess.check_output([sys.executable, "-c", LIST_DECLARATIONS], text=True)
    declared = sorted(tuple(line.split()) for line in printed.splitlines())
    assert declared == sorted(registry.families().items())


def test_the_manual_lists_them(pytestconfig):
    script = runpy.run_path(pytestconfig.rootpath / "docs" / "generate_ops.py")
    assert script["PAGE"].read_text() == script["render"](), "run python docs/generate_ops.py"
