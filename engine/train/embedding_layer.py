"""Finds the layer whose values stand for a sample: one that is marked so, or else what the head reads."""

from engine.core.graph import Graph
from engine.core.tensor import BATCH, Tensor
from engine.layers.call import LayerCall
from engine.layers.convolution import Filters
from engine.layers.dense import Linear
from engine.layers.network import Link, Network


def embedding_layer(network: Network, output: str | None = None) -> str:
    """Returns the path of what an output's head reads, or of the output itself if it has no head.

    The head is a Linear or a convolution after which only weightless layers that keep the size follow.
    An EmbeddingOutput goes before all that.
    """
    if marked := network.embedding_outputs:
        return marked[0]
    names = list(network.output_shapes)
    output = output or names[0]
    with Graph().as_default():
        *calls, whole = network.eval().calls(*network.placeholders(BATCH))
    makers: dict[Tensor, LayerCall] = {}
    for call in calls:  # The innermost ends first.
        makers |= {tensor: call for tensor in call.outputs if tensor not in makers}
    order = {tensor: place for place, tensor in enumerate(makers)}
    tensor = whole.outputs[names.index(output)]
    while (maker := makers.get(tensor)) and not isinstance(maker.layer, Linear | Filters):
        earlier = [each for each in maker.inputs if each is not tensor and each.size == tensor.size]
        if list(maker.layer.params()) or not earlier:
            return output
        tensor = max(earlier, key=lambda each: order.get(each, -1))
    # A layer that is called twice goes by its last call.
    paths = [
        str(Link(path, index))
        for path, outputs in {call.path: call.outputs for call in calls}.items()
        for index, each in enumerate(outputs)
        if maker and each is maker.inputs[0]
    ]
    return min(paths, key=lambda path: path.count("."), default=output)
