from tensorlet.graph.form import Node


def single_op_kernel(node: Node) -> None:
    return None
