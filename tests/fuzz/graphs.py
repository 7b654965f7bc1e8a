"""Changes a model's graphs (edges, ops, attributes, constants, dtypes) or its object graph."""

import numpy as np

from fuzz import hostile, models
from tensorlet.core.errors import OpError
from tensorlet.core.tensor_proto import decode_tensor, encode_tensor
from tensorlet.ops import registry
from tensorlet.protos import SavedModel

GRAPH = "saved_model.pb"


def prepare(folder):
    seeds = [model for model in models.seeds() if GRAPH in model.files]

    def make_trial(rng):
        model = rng.choice(seeds)
        saved = SavedModel.FromString(model.files[GRAPH])
        mutate = rng.choice([_change_nodes] * 4 + [_change_objects] * 3 + [_change_anything] * 2)
        mutate(rng, rng.choice(saved.meta_graphs))
        contents = saved.SerializeToString(deterministic=True)
        if rng.random() < 0.05:
            contents = hostile.damaged(rng, contents)
        return model.trial(rng, {GRAPH: contents})

    return make_trial


def _names(meta_graph):
    """What strings refer to, in one place or another."""
    graph = meta_graph.graph_def
    names = [function.signature.name for function in graph.library.function]
    names += [node.name for node in graph.node[:50]]
    objects = meta_graph.object_graph_def.nodes
    return names + [child.local_name for node in objects[:20] for child in node.children[:5]]


def _change_anything(rng, meta_graph):
    for _ in range(rng.choice([1, 2, 5])):
        hostile.mutate_message(rng, meta_graph, _names(meta_graph))


def _change_objects(rng, meta_graph):
    """In a TF1 model, signatures and collections do the work of the object graph."""
    objects, names = meta_graph.object_graph_def, _names(meta_graph)
    maps = [objects.concrete_functions, meta_graph.signature_def, meta_graph.collection_def]
    parts = [*objects.nodes, *(entries[key] for entries in maps for key in sorted(entries))]
    for part in rng.choices(parts, k=rng.choice([1, 3, 1 + len(parts) // 8])):
        if getattr(part, "children", None) and rng.random() < 0.3:
            rng.choice(part.children).node_id = rng.randrange(len(objects.nodes))
        else:
            hostile.mutate_message(rng, part, names)


def _change_nodes(rng, meta_graph):
    """Changes many functions at once, since each call reaches only a few."""
    graph, names = meta_graph.graph_def, _names(meta_graph)
    for function in graph.library.function:
        if rng.random() < 0.03:
            hostile.mutate_message(rng, function, names)
    for nodes in [graph.node, *(function.node_def for function in graph.library.function)]:
        for _ in range(rng.choice([0, 0, 1, 1, 2]) if nodes else 0):
            rng.choice(NODE_MUTATIONS)(rng, rng.choice(nodes), nodes, names)


def _rewire(rng, node, nodes, names):
    """Other nodes' inputs are valid references, and those of namesakes have the right type."""
    namesakes = [other for other in nodes if other.op == node.op]
    references = rng.choice(rng.choice([nodes, namesakes, [node]])).input
    if node.input and references:
        node.input[rng.randrange(len(node.input))] = rng.choice(references)


def _replace_op(rng, node, nodes, names):
    families = registry.families()
    relatives = [name for name, family in families.items() if family == families.get(node.op)]
    node.op = rng.choice(rng.choice([relatives or names, names, [rng.choice(nodes).op]]))


def _change_attribute(rng, node, nodes, names):
    keys = sorted(key for key in node.attr if not key.startswith("_"))
    op = registry.find(node.op)
    keys += list(op.signature.attrs) if op else []
    if keys:
        hostile.mutate_message(rng, node.attr[rng.choice(keys)], names)


def _change_constant(rng, node, nodes, names):
    tensor = (
        rng.choice([each for each in nodes if each.op == "Const"] or [node]).attr["value"].tensor
    )
    try:
        array = decode_tensor(tensor)
    except OpError:
        return
    if array.dtype.kind == "i" and 0 < array.size < 100 and rng.random() < 0.7:
        array = array.copy()
        position = rng.randrange(array.size)
        value = hostile.integer(rng, int(array.flat[position]))
        array.flat[position] = np.int64(value).astype(array.dtype)
        tensor.CopyFrom(encode_tensor(array))
    else:
        tensor.ClearField("tensor_content")
        hostile.mutate_message(rng, rng.choice([tensor, tensor.tensor_shape]))


def _change_node(rng, node, nodes, names):
    hostile.mutate_message(rng, node, names)


NODE_MUTATIONS = [
    *[_change_constant] * 4,
    *[_rewire, _change_attribute] * 3,
    _replace_op,
    _change_node,
]
