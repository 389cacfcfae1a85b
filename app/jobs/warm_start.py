"""Fits the weights of `init_from` to a job, matching classes, categories and columns by name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from app.data.dataset import Spelling
from app.errors import Refusal, listing
from app.jobs.tensor_axes import Span, embeddings, head_of, input_spans
from app.learning.features.base import NO_SOURCE
from app.learning.index_map import IndexMap, token_sources, value_index_map
from app.learning.input_encoder import InputEncoder
from app.learning.lineage import Lineage
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.splits import Holdout
from app.learning.weight_remapping import AxisRemap
from engine.document.origins import renamed, tensor_origins, tensor_renames
from engine.layers.lora import SUFFIXES, lacks_only_adapters
from engine.layers.network import Network
from engine.layers.state import LoadReport


@dataclass(frozen=True)
class Parent:
    """Describes the checkpoint that a job starts from."""

    id: int
    shapes: Mapping[str, tuple[int, ...]]
    lineage: Lineage = ()
    strict: bool = True
    untrained: frozenset[str] = frozenset()
    """The untrained tensors are those that the checkpoint's uploaded file lacked."""
    has_class_names: bool = True
    """A backbone's classes are only numbered, so its `3` is not a dataset's."""
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    """The spellings say how each column of the checkpoint's dataset was read."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """The origins are the earlier names of the checkpoint's tensors, if any of its layers had moved."""
    is_same_model: bool = False
    members: int = 1
    """Of an ensemble, the tensors above are those of one member."""
    holdout: Holdout | None = None

    def named_for(self, network: Network) -> tuple["Parent", dict[str, str]]:
        """Returns the parent with each tensor named as its layer now is, and the names that changed."""
        stored = {name: self.origins.get(name, name) for name in self.shapes}
        renames = tensor_renames(tensor_origins(network), stored, is_same_model=self.is_same_model)
        untrained = frozenset(renames.get(name, name) for name in self.untrained)
        return replace(self, shapes=renamed(self.shapes, renames), untrained=untrained), renames


@dataclass(frozen=True)
class WarmStart:
    report: LoadReport
    moves: tuple[AxisRemap, ...]
    warnings: list[str]
    untrained: frozenset[str]
    """The checkpoint itself had only fresh values for these tensors."""


def check_embeddings(
    parent: Parent, earlier: Preprocessing | None, preprocessing: Preprocessing, network: Network
) -> None:
    """Refuses to look up tokens of our own making in a loaded table that knows them as something else."""
    states = network.named_states()
    for name, tables in embeddings(network).items():
        encoder = preprocessing.inputs[name]
        old = _old_encoder(earlier, preprocessing, name)
        olds = old.features if old else ()
        has_tokenizer = any("tokenizer" in each.options for each in olds)
        # A table of another length would be thrown away, which only a choice of tokenizer can mean to do.
        first_axis = 0 if has_tokenizer and not parent.strict else 1
        loaded = [
            each
            for each in tables
            if each in parent.shapes.keys() - parent.untrained
            and parent.shapes[each][first_axis:] == states[each].shape[first_axis:]
        ]
        for feature in encoder.features if loaded else ():
            if not (what := feature.token_mismatch(olds)):
                continue
            remedy = (
                f"Leave `data.preprocess.{name}.tokenizer` out to use the checkpoint's"
                if has_tokenizer and "tokenizer" in feature.options
                else f"Feed `{name}` a column of the token ids that the model was trained with"
            )
            raise Refusal(
                f"Checkpoint {parent.id} has the embeddings `{loaded[0]}` with {what}, so the ids made for "
                f"`{feature.column}` would pick the wrong ones. {remedy}. To learn new embeddings, "
                "rename that layer, leave it no `origin`, and set `init_from.strict` to false."
            )


def warm_start(
    parent: Parent, earlier: Preprocessing | None, graph: Any, recipe: Recipe, network: Network
) -> WarmStart:
    """Returns how the parent's tensors load into the network of a bound recipe. Refuses those that cannot."""
    plan = _Plan(parent, network)
    if earlier is not None:
        plan.add_inputs(earlier, graph, recipe)
        plan.add_tokens(earlier, recipe.for_rows(None))
        plan.add_heads(earlier, recipe.for_rows(None))
    moves = tuple(plan.moves())
    fresh = {move.tensor for move in moves if set(move.slots.sources) == {NO_SOURCE}}
    states = network.named_states()
    shapes = {**parent.shapes, **{move.tensor: states[move.tensor].shape for move in moves}}
    fitting = network.check_states(shapes)
    if parent.strict and fitting.loaded and not lacks_only_adapters(network, fitting):
        raise Refusal(
            f"Checkpoint {parent.id} does not fit the model exactly. {fitting.describe()} "
            "Set `init_from.strict` to false to load what fits and start the rest afresh."
        )
    resized = {name: parent.shapes[name] for name in fresh if parent.shapes[name] != shapes[name]}
    report = network.check_states(
        {name: shape for name, shape in shapes.items() if name not in fresh} | resized
    )
    if not report.loaded:
        raise Refusal(f"No tensor of checkpoint {parent.id} fits the model. {report.describe()}")
    if lost := [name for name in (*fitting.unused, *fitting.misshapen) if name.endswith(SUFFIXES)]:
        plan.warnings.append(
            f"The LoRA adapters {listing(lost, 2)} do not fit the model, so what they learnt is left out. "
            "To keep it, set LoRA on the same layers with the same rank."
        )
    return WarmStart(report, moves, plan.warnings, parent.untrained)


@dataclass
class _Plan:
    parent: Parent
    network: Network
    spans: dict[Span, IndexMap] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add_inputs(self, earlier: Preprocessing, graph: Any, recipe: Recipe) -> None:
        preprocessing = recipe.for_rows(None)
        alike = defaultdict(list)  # Twins can only be widened together.
        for name, encoder in preprocessing.inputs.items():
            old = _old_encoder(earlier, preprocessing, name)
            if old is None or (index_map := value_index_map(old, encoder)) is None or index_map.are_kept:
                continue
            is_resized = len(index_map.sources) != index_map.old_size
            if not (self.parent.strict and is_resized and _columns(old) != _columns(encoder)):
                alike[index_map, encoder.shape].append(name)
                if new := [
                    each.column
                    for each, span in encoder.spans()
                    if set(index_map.sources[span]) == {NO_SOURCE}
                ]:
                    self.warnings.append(
                        f"The weights for {listing(new, 5)} start afresh: that input is new."
                    )
        for (index_map, _), names in alike.items():
            if (spans := input_spans(graph, recipe, self.network, names)) is None:
                self._cannot(f"the columns or categories that feed {listing(names)}")
            self.spans |= dict.fromkeys(spans or (), index_map)

    def add_tokens(self, earlier: Preprocessing, preprocessing: Preprocessing) -> None:
        states = self.network.named_states()
        for name, tables in embeddings(self.network).items():
            old = _old_encoder(earlier, preprocessing, name)
            if old is None or not token_sources(old, old):
                continue
            sources = token_sources(old, preprocessing.inputs[name])
            for table in (table for table in tables if sources and self.parent.shapes.get(table)):
                size = self.parent.shapes[table][0]
                places = (sources.get(token, token) for token in range(states[table].shape[0]))
                self.spans[Span(table, 0)] = IndexMap(
                    tuple(each if each < size else NO_SOURCE for each in places), size
                )

    def add_heads(self, earlier: Preprocessing, preprocessing: Preprocessing) -> None:
        for name, target in preprocessing.targets.items():
            is_only = len(earlier.targets) == len(preprocessing.targets) == 1
            # A head that was renamed or grouped is known by its columns.
            alike = (each for each in earlier.targets.values() if is_only or each.columns == target.columns)
            old = earlier.targets.get(name) or next(alike, None)
            if old is None or (index_map := target.index_map_from(old)) is None:
                continue
            if not self.parent.has_class_names and len(index_map.sources) != index_map.old_size:
                index_map = replace(index_map, sources=(NO_SOURCE,) * len(index_map.sources))
            if index_map.are_kept:
                continue
            if (head := head_of(self.network, name, len(index_map.sources))) is None:
                self._cannot(f"the classes or columns that `{name}` gives")
                continue
            if index_map.is_negated and not head.is_linear:
                index_map = IndexMap((NO_SOURCE,), 1)
                self.warnings.append(
                    f"The positive class is the checkpoint's other one, so `{name}` starts afresh."
                )
            else:
                new = [
                    label
                    for label, place in zip(target.class_names, index_map.sources, strict=False)
                    if place == NO_SOURCE
                ]
                if 0 < len(new) < len(index_map.sources):
                    self.warnings.append(f"`{name}` has new classes, which start afresh: {listing(new, 5)}.")
            self.spans |= dict.fromkeys(head.spans, index_map)

    def moves(self) -> Iterator[AxisRemap]:
        """Yields the moves of those tensors that have the parent's shape in every other way."""
        by_tensor: dict[str, dict[int, list[tuple[int, IndexMap]]]] = defaultdict(lambda: defaultdict(list))
        for span in sorted(self.spans):
            by_tensor[span.tensor][span.axis].append((span.start, self.spans[span]))
        states = self.network.named_states()
        for name, axes in by_tensor.items():
            shape = states[name].shape
            whole = {axis: _whole_axis(parts, shape[axis]) for axis, parts in axes.items()}
            before = tuple(whole[axis].old_size if axis in whole else size for axis, size in enumerate(shape))
            if self.parent.shapes.get(name) == before:
                yield from (
                    AxisRemap(name, axis, index_map)
                    for axis, index_map in whole.items()
                    if not index_map.are_kept
                )

    def _cannot(self, what: str) -> None:
        cause = (
            f"This job differs from checkpoint {self.parent.id} in {what}, and the model has no "
            "weights for each that could be moved to their new places."
        )
        if self.parent.strict:
            raise Refusal(f"{cause} Set `init_from.strict` to false to load what fits as it is.")
        self.warnings.append(f"{cause} Tensors that fit are loaded as they are, and must learn the change.")


def _whole_axis(parts: list[tuple[int, IndexMap]], size: int) -> IndexMap:
    """Returns the slots of an axis that has these parts, each from its start. The rest keeps its order."""
    sources: list[int] = []
    taken = 0
    for start, index_map in (*parts, (size, IndexMap((), 0))):
        between = start - len(sources)
        sources += range(taken, taken + between)
        sources += (NO_SOURCE if each == NO_SOURCE else taken + between + each for each in index_map.sources)
        taken += between + index_map.old_size
    return IndexMap(tuple(sources), taken, parts[0][1].is_negated)


def _old_encoder(
    earlier: Preprocessing | None, preprocessing: Preprocessing, name: str
) -> InputEncoder | None:
    """Returns the feed of the Input with this name or, of one that was renamed, with its columns."""
    if earlier is None:
        return None
    encoders, columns = list(earlier.inputs.values()), _columns(preprocessing.inputs[name])
    is_only = len(encoders) == len(preprocessing.inputs) == 1
    return earlier.inputs.get(name) or next(
        (each for each in encoders if is_only or _columns(each) == columns), None
    )


def _columns(encoder: InputEncoder) -> set[str]:
    return {feature.column for feature in encoder.features}
