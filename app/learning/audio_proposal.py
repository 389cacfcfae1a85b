"""Proposes a network and a job for clips of sound, alone or beside the columns of a table."""

from typing import TYPE_CHECKING

from app.data.dataset import SCALAR_TYPES, Column
from app.data.words import name_words
from app.errors import listing
from app.learning.features.audio_fitting import fitted_audio_feature
from app.learning.spec import Preprocess, listed

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

_STEPS, _EPOCHS, _BATCH, _LEARNING_RATE = 2000, range(5, 80), 32, 4e-3
_AUGMENTATION = {"shift": 0.25, "time_mask": 0.15, "band_mask": 0.15, "noise": 0.5}
_SPLIT_WORDS = frozenset({"fold", "split"})
_SOURCE_WORDS = frozenset({"id", "src", "source", "recording"})
_MIN_SOURCES, _MAX_CLIPS_PER_SOURCE = 20, 20


def propose_for_audio(draft: "JobDraft", columns: list[Column]) -> None:
    sounds = [each for each in columns if each.type == "audio"]
    plain = [each for each in columns if each.type in SCALAR_TYPES or len(each.shape) == 1]
    _group_by_source(draft)
    plain = [each for each in plain if each.name != draft.data.get("group")]
    # A published set names each clip's fold, which a new recording does not have.
    others = [each for each in plain if _SPLIT_WORDS.isdisjoint(name_words(each.name))]
    rows = draft.training_rows()
    feature = fitted_audio_feature(sounds[0], rows, None, Preprocess.model_construct(), None)
    template, reason = (
        ("audio-and-table", "One branch reads the clip's spectrogram, and another the rest of the row.")
        if others
        else ("audio-cnn", "A CNN finds patterns in each clip's spectrogram, wherever in the clip they are.")
    )
    examples = int(feature.example_counts(sounds[0], rows).sum())
    draft.use(template, reason, lr=_LEARNING_RATE, steps=_STEPS, epochs=_EPOCHS, batch=_BATCH, rows=examples)
    draft.job["augmentation"] = dict(_AUGMENTATION)
    draft.reasons += [
        f"It hears {feature.frames * feature.hop / feature.rate:.3g} s at a time, in {feature.bands} mel "
        f"bands at {feature.rate:,} Hz. A longer clip is predicted window by window.",
        "Shifted, masked and noisy copies keep it from learning the clips by heart.",
    ]
    if others:
        names = listing(each.name for each in others)
        draft.reasons.append(f"It also reads {names}. Leave out any that a new recording will not come with.")
    draft.assign_inputs({"audio": sounds[:1], **({"features": others} if others else {})}, [], columns)


def _group_by_source(draft: "JobDraft") -> None:
    """Keeps the clips of one recording in one split, where a column names many small groups of them."""
    dataset, targets = draft.dataset, listed(draft.data.get("target"))
    if "validation" in dataset.splits or draft.data.keys() & {"group", "time"}:
        return
    first = dataset[targets[0]]
    classes = len(first.categorical().labels) if first.type in SCALAR_TYPES else 0
    for column in dataset.columns:
        is_named = column.name not in targets and not _SOURCE_WORDS.isdisjoint(name_words(column.name))
        if not is_named or column.type not in SCALAR_TYPES or column.missing_count:
            continue
        sources = column.categorical()
        is_many = len(sources.labels) >= max(_MIN_SOURCES, len(dataset) / _MAX_CLIPS_PER_SOURCE)
        # A class's own id would hold whole classes out.
        if is_many and len(sources.labels) > 2 * classes and len(sources.labels) < len(dataset):
            draft.data["group"] = column.name
            draft.reasons.append(
                f"Clips with one `{column.name}` may be of one recording, so they stay in one split."
            )
            return
