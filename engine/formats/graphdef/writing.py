"""Writes a graph as GraphDef text."""

from typing import Any

from google.protobuf import text_format

from engine.core.graph import Graph
from engine.core.op import Const, Op, Placeholder, VariableV2
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.formats.graphdef.attributes import OWN, TENSORFLOW_OPS, fields_as_json
from engine.formats.graphdef.messages import DTYPES, GraphDef, write_shape, write_tensor

PRODUCER = 26  # the GraphDef version whose ops these are


def write_graph(graph: Graph) -> str:
    message = GraphDef()
    names = _write_outsiders(message, graph)
    for node in graph.nodes.values():
        inputs = [names.get(tensor, tensor.name) for tensor in node.inputs]
        entry = message.node.add(name=node.name, input=inputs + [f"^{c.name}" for c in node.control_inputs])
        if node.device:
            entry.device = node.device
        if node.definition is not None:
            entry.op = node.definition.op
            entry.attr.extend(
                attr for attr in node.definition.attr if not attr.key.startswith("_layersmith_")
            )
        else:
            _write_op(entry, node.op, node.inputs)
        if isinstance(node.op, VariableV2):
            _write_state(entry, node.output(), graph)
    message.versions.producer = PRODUCER
    return text_format.MessageToString(message)


def _write_outsiders(message: Any, graph: Graph) -> dict[Tensor, str]:
    """Writes a node for each layer's parameter and each eager tensor, which have none in the graph."""
    names: dict[Tensor, str] = {}
    taken = set(graph.nodes)
    for node in graph.nodes.values():
        for tensor in node.inputs:
            if tensor not in names and (
                tensor.node is None or graph.get_node(tensor.node.name) is not tensor.node
            ):
                wanted = tensor.name if tensor.node is None and tensor.name else f"{node.name}/input"
                name = names[tensor] = next(
                    n for k in range(len(taken) + 1) if (n := wanted + f"_{k}" * bool(k)) not in taken
                )
                taken.add(name)
                entry = message.node.add(name=name)
                if isinstance(tensor, Variable):
                    _write_op(entry, VariableV2(*tensor.spec), ())
                    _write_state(entry, tensor, graph)
                else:
                    _write_op(entry, Const(tensor.numpy()), ())
    return names


def _write_op(entry: Any, op: Op, inputs: tuple[Tensor, ...]) -> None:
    def attr(key: str) -> Any:
        return entry.attr.add(key=key).value

    entry.op = op.name if op.name in TENSORFLOW_OPS else OWN + op.name
    if isinstance(op, Const):
        attr("dtype").type = DTYPES[op.value.dtype][0]
        write_tensor(attr("value").tensor, op.value)
    elif isinstance(op, Placeholder | VariableV2):
        attr("dtype").type = DTYPES[op.dtype][0]
        write_shape(attr("shape").shape, op.shape)
    elif op.name in TENSORFLOW_OPS:
        if op.name == "Cast":
            attr("DstT").type = DTYPES[vars(op)["dtype"]][0]
        if inputs[0].is_initialized:
            attr("SrcT" if op.name == "Cast" else "T").type = DTYPES[inputs[0].dtype][0]
    else:
        for key, text in fields_as_json(op).items():
            attr(key).s = text.encode()


def _write_state(entry: Any, variable: Tensor, graph: Graph) -> None:
    """Writes a variable's state in attributes that start with an underscore, which TensorFlow ignores."""
    assert isinstance(variable, Variable)
    role = {graph.seed: "seed", graph.step: "step"}.get(
        variable, "trainable" if variable.trainable else "fixed"
    )
    entry.attr.add(key="_layersmith_role").value.s = role.encode()
    if variable.is_allocated or variable.node is None or variable.node.definition is None:
        write_tensor(entry.attr.add(key="_layersmith_value").value.tensor, variable.numpy())
