"""Finds out whether a network is still of the family that it came from, and says why if it is not."""

from dataclasses import dataclass, replace

from app.errors import Refusal, listing
from app.learning.features import Feature
from app.learning.recipe import Recipe
from app.pretrained.architectures import ARCHITECTURES
from app.pretrained.architectures.base import Architecture
from app.pretrained.architectures.blocks import ACTIVATIONS, ENCODER, POOL, TOKEN_HEAD, Json
from app.pretrained.processors import input_sizes
from engine.core.graph import Graph
from engine.core.tensor import BATCH
from engine.layers import BatchNorm1d, Linear
from engine.layers.network import Chain, Link, Network
from engine.train.frozen_prefix.cutting import Traced

_OTHERWISE = "Download it for PyTorch or as ONNX instead."


@dataclass(frozen=True)
class FamilyModel:
    architecture: Architecture
    sizes: Json
    feature: Feature
    shapes: dict[str, tuple[int, ...]]
    """Gives the shape of each tensor up to the pooled vector."""
    pools_as_classifier: bool
    """Tells whether it pools as the family's own classifier does."""
    head: dict[str, Linear | BatchNorm1d]
    """Holds the layers after the pooling in order, by path. Together they act as one Linear."""
    writes: bool = False
    """Tells whether it is a language model. It then has no pooling, and `shapes` has all its tensors."""


def recognize(graph: Json, recipe: Recipe) -> FamilyModel:
    """Returns what a checkpoint's document is in its family's terms. It must have no LoRA."""
    args = graph.get("args", {}) | recipe.args
    architecture = ARCHITECTURES.get(str(args.get("family")))
    if architecture is None:
        raise Refusal(
            "Only a model that came from a pretrained transformer has a layout in transformers, and this "
            f"one has no `family` among its args. {_OTHERWISE}"
        )
    if recipe.members > 1:
        raise Refusal(
            f"This checkpoint is an ensemble of {recipe.members} networks, and transformers loads one. "
            f"A job without `folds` gives one. {_OTHERWISE}"
        )
    feature, network = _lone_feature(architecture, recipe), recipe.stored_network(graph).eval()
    sizes = _sizes(architecture, args, network, feature)
    found = _digests(network)
    writes = recipe.for_rows(None).continues_text and architecture.writer is not None
    for choice in (True, False):
        plain = (
            architecture.writer_document(sizes, is_tied=choice)
            if writes
            else architecture.document(sizes, for_classifier=choice)
        )
        plain["layers"][0]["name"] = next(iter(network.inputs))
        own = replace(recipe, args={}, output_shapes={}, preprocessing=None).stored_network(plain).eval()
        changed = next((path for path, each in _digests(own).items() if found.get(path) != each), None)
        if changed is None:
            shapes = {name: state.shape for name, state in own.named_states().items()}
            if writes and list(network.output_shapes) != [TOKEN_HEAD]:
                raise _edited(architecture, f"it has layers after `{TOKEN_HEAD}`")
            if writes:
                return FamilyModel(architecture, sizes, feature, shapes, False, {}, writes)
            head = _head(architecture, network)
            if not head and any(name.startswith(f"{POOL}.") for name in shapes):
                raise _edited(architecture, "it has a classifier's pooling, but no head")
            return FamilyModel(architecture, sizes, feature, shapes, choice, head)
    raise _edited(architecture, f"`{changed}` was changed, renamed or removed")


def _lone_feature(architecture: Architecture, recipe: Recipe) -> Feature:
    preprocessing = recipe.for_rows(None)
    feature, *others = preprocessing.features()
    if others:
        raise _edited(architecture, f"it reads {listing(each.column for each in (feature, *others))}")
    if len(preprocessing.targets) > 1:
        raise _edited(architecture, "it has several heads")
    if feature.cell.type == architecture.takes and input_sizes(feature):
        return feature
    raise _edited(
        architecture, f"it does not prepare `{feature.column}` with the model's own tokenizer or images"
    )


def _sizes(architecture: Architecture, args: Json, network: Network, feature: Feature) -> Json:
    names = architecture.sizes({}).keys()
    sizes = {name: args[name] for name in names if name in args} | input_sizes(feature)
    used = dict(network.named_layers()).get(f"{ENCODER}.0.activation")
    sizes["activation"] = next(
        (
            name
            for name, (kind, settings) in ACTIVATIONS.items()
            if type(used).__name__ == kind
            and getattr(used, "approximate", "none") == settings.get("approximate", "none")
        ),
        "gelu",  # Comparing the networks then names the layer.
    )
    if missing := names - sizes.keys():
        raise _edited(architecture, f"it lacks the args {listing(sorted(missing))}")
    return sizes


def _digests(network: Network) -> dict[str, str | None]:
    """Returns a hash of what each outermost layer computes, where a weight counts by its name and shape."""
    traced = Traced(network)
    weights = {state: f"{name}{state.shape}" for name, state in network.named_states().items()}
    digests = traced.digests(network.inputs, weights)
    return {name: digests.get(traced.activations[Link(name)]) for name in network.wiring}


def _head(architecture: Architecture, network: Network) -> dict[str, Linear | BatchNorm1d]:
    with Graph().as_default():
        *calls, whole = network.calls(*network.placeholders(BATCH))
    head: dict[str, Linear | BatchNorm1d] = {}
    makers = {
        call.outputs[0]: call for call in reversed(calls) if not isinstance(call.layer, Network | Chain)
    }
    pooled, value = next(call.outputs[0] for call in calls if call.path == POOL), whole.outputs[0]
    while value is not pooled:
        call = makers.get(value)  # Dropout does nothing here, so it is never the first to give a tensor.
        is_affine = call and (isinstance(call.layer, Linear) or "running_mean" in call.layer.own_states())
        if not call or not is_affine or not isinstance(call.layer, Linear | BatchNorm1d) or value.ndim != 2:
            named = f"`{call.path}`" if call else "a layer"
            raise _edited(architecture, f"its head has {named}, where only Linear and BatchNorm1d can be")
        head, value = {call.path: call.layer} | head, call.inputs[0]
    return head


def _edited(architecture: Architecture, why: str) -> Refusal:
    return Refusal(f"This is no longer a plain {architecture.class_prefix} model: {why}. {_OTHERWISE}")
