"""The forms that a FunctionDef may take, and what happens to ops that we lack."""

import numpy as np
import pytest
from google.protobuf import text_format
from programs import library_of

from tensorlet.compiler import unsupported_nodes
from tensorlet.core import errors
from tensorlet.engine.execution import compile_function
from tensorlet.protos import FunctionDef

X = np.float32([1, 2, 3, 4])


def node(name, op, *inputs, **attrs):
    fields = [f"input: '{each}'" for each in inputs]
    fields += [f"attr {{ key: '{key}' value {{ {value} }} }}" for key, value in attrs.items()]
    return f"node_def {{ name: '{name}' op: '{op}' {' '.join(fields)} }}"


def function(name, *nodes, returns, kind="type: DT_FLOAT", attrs="", effect=None):
    """A function from `x` to `y`."""
    signature = f"name: '{name}' input_arg {{ name: 'x' {kind} }} output_arg {{ name: 'y' {kind} }}"
    text = f"signature {{ {signature} {attrs} }} ret {{ key: 'y' value: '{returns}' }}"
    if effect:
        text += f"control_ret {{ key: 'effect' value: '{effect}' }}"
    return text_format.Parse(text + " ".join(nodes), FunctionDef())


def first_of(*definitions):
    return library_of(definitions).function(definitions[0].signature.name)


def run(*definitions, x=X):
    return compile_function(first_of(*definitions))(x)[0].tolist()


def integer(name, value):
    tensor = f"tensor {{ dtype: DT_INT32 int_val: {value} }}"
    return node(name, "Const", value=tensor, dtype="type: DT_INT32")


FALSE = node("no", "Const", value="tensor { dtype: DT_BOOL }", dtype="type: DT_BOOL")
FLOATS = "list { type: DT_FLOAT }"
FAILING = [FALSE, node("check", "Assert", "no:output:0", "x", T=FLOATS)]


def test_nodes_in_any_order_without_default_attributes():
    nodes = [node("sum", "Cumsum", "neg:y:0", "axis:output:0"), node("neg", "Neg", "x")]
    assert run(function("f", *nodes, integer("axis", 0), returns="sum:out:0")) == [-1, -3, -6, -10]


def test_one_output_of_a_list_or_all_of_them():
    nodes = [
        integer("axis", 0),
        node("halves", "Split", "axis:output", "x", num_split="i: 2"),
        node("sum", "AddN", "halves:output", "halves:output:1", N="i: 3"),
    ]
    assert run(function("f", *nodes, returns="sum:sum:0")) == [7, 10]


def test_effects_run_only_if_they_are_reached():
    assert run(function("f", *FAILING, returns="x")) == X.tolist()
    by_edge = function("f", *FAILING, node("y", "Identity", "x", "^check"), returns="y:output:0")
    by_output = function("f", *FAILING, returns="x", effect="check")
    caller = function("g", node("call", "f", "x"), returns="x", effect="call")
    for definitions in ([by_edge], [by_output], [caller, by_output]):
        with pytest.raises(errors.InvalidArgumentError, match=r"'check'.*'f'"):
            run(*definitions)


def test_placeholders_pass_through_calls_of_both_kinds():
    template = {
        "kind": "type_attr: 'T'",
        "attrs": "attr { name: 'T' type: 'type' } "
        "attr { name: 'slope' type: 'float' default_value { f: 2 } }",
    }
    bound = {"T": "placeholder: 'T'"}
    leaky = node("y", "LeakyRelu", "x", alpha="placeholder: 'slope'", **bound)
    inner = function("inner", leaky, returns="y:activations:0", **template)
    forward = node("call", "inner", "x", slope="placeholder: 'slope'", **bound)
    middle = function("middle", forward, returns="call:y:0", **template)
    callee = "func { name: 'middle' attr { key: 'T' value { type: DT_FLOAT } } }"
    nodes = [
        node("first", "middle", "x", T="type: DT_FLOAT", slope="f: 5"),
        node("second", "PartitionedCall", "first:y:0", f=callee, Tin=FLOATS, Tout=FLOATS),
    ]
    outer = function("outer", *nodes, returns="second:output:0")
    assert run(outer, middle, inner, x=-X) == [-10, -20, -30, -40]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("a", "Neg", "a:y:0")], "cycle"),
        ([node("a", "Neg", "missing:y:0")], "missing"),
        ([node("a", "Neg", "x", "x")], "expected 1 inputs"),
        ([node("a", "Neg", "x", T="type: DT_INT32")], "should be int32"),
        ([node("a", "Neg", "x", T="i: 3")], "attribute T"),
        ([node("a", "Neg", "x", T="placeholder: 'U'")], "placeholder"),
        ([node("a", "Cast", "x")], "DstT"),
        ([node("a", "Cast", "x", DstT="type: DT_INT32")], "results"),
        ([node("a", "Neg", "b:z:0"), node("b", "Neg", "x")], "b:z:0"),
        ([node("a", "Neg", "b:y:1"), node("b", "Neg", "x")], "b:y:1"),
        ([node("a", "Neg", "x"), node("a", "Abs", "x")], "same name"),
        ([node("a", "f", "x")], "calls itself"),
    ],
)
def test_malformed_functions(nodes, message):
    with pytest.raises(errors.InvalidArgumentError, match=message) as raised:
        run(function("f", *nodes, returns="a:y:0"))
    assert "'f'" in str(raised.value)


def test_a_missing_callee():
    call = node("a", "PartitionedCall", "x", f="func { name: 'gone' }", Tin=FLOATS, Tout=FLOATS)
    with pytest.raises(errors.NotFoundError, match="gone"):
        run(function("f", call, returns="a:output:0"))


def test_missing_ops_are_listed_together_if_they_are_reached():
    inner = function("inner", node("deep", "Warp", "x"), returns="deep:y:0")
    nodes = [
        node("call", "inner", "x"),
        node("odd", "Twist", "call:y:0"),
        node("y", "AddV2", "odd:a:0", "odd:b:1", T="type: DT_FLOAT"),
        node("idle", "Fold", "x"),
    ]
    outer = function("outer", *nodes, returns="y:z:0")
    assert [each.op.name for each in unsupported_nodes(first_of(outer, inner))] == ["Warp", "Twist"]
    with pytest.raises(
        errors.UnsupportedOpError, match=r"Twist.*'odd'.*\n.*Warp.*'deep' of 'inner'"
    ):
        run(outer, inner)
    assert run(function("f", node("call", "inner", "x"), returns="x"), inner) == X.tolist()


def test_a_missing_op_that_is_wanted_for_its_effect():
    with pytest.raises(errors.UnsupportedOpError, match="Beep"):
        run(function("f", node("beep", "Beep", "x"), returns="x", effect="beep"))


def test_a_missing_op_in_a_branch_matters_when_it_is_taken():
    branches = {"then_branch": "func { name: 'odd' }", "else_branch": "func { name: 'same' }"}
    choice = node("choice", "If", "x", "x", Tin=FLOATS, Tout=FLOATS, **branches)
    definitions = [
        function("f", choice, returns="choice:output:0"),
        function("odd", node("twist", "Twist", "x"), returns="twist:y:0"),
        function("same", returns="x"),
    ]
    assert run(*definitions, x=np.zeros((), np.float32)) == 0
    with pytest.raises(errors.UnsupportedOpError, match="Twist"):
        run(*definitions, x=np.ones((), np.float32))


def test_a_dtype_that_an_op_lacks():
    definition = function(
        "f", node("y", "Softmax", "x"), returns="y:softmax:0", kind="type: DT_BOOL"
    )
    with pytest.raises(errors.UnsupportedOpError, match="Softmax on bool"):
        run(definition, x=X > 0)
