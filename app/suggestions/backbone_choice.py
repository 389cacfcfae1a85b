"""Chooses the column that a backbone reads, and the backbone that will do best on it."""

from dataclasses import dataclass

from app.data.dataset import Column
from app.learning.draft import JobDraft, is_small_and_grey
from app.pretrained.backbones import BACKBONES, Backbone
from app.suggestions.texts import TextProfile
from app.suggestions.tuning import MAX_WORK, Tuning

_MIN_WORDS = 2  # Single words are names or codes, whose spelling says more than their meaning.
_MIN_WORDS_IN_TABLE = 5


@dataclass(frozen=True)
class Branch:
    """Holds the column that a backbone reads, and the columns beside it."""

    column: Column
    others: list[Column]
    text: TextProfile | None = None


def branch_for(draft: JobDraft, columns: list[Column], kind: str) -> Branch | None:
    """Returns the branch of the first column of images or of the longest texts, if there is any."""
    if not (own := [each for each in columns if each.type == kind]):
        return None
    column, text = own[0], None
    if kind == "text":
        rows = draft.training_rows()
        profiles = ((each, TextProfile.of(each, rows)) for each in own)
        column, text = max(profiles, key=lambda pair: pair[1].mean_words)
    return Branch(column, [each for each in columns if each is not column], text)


def best_backbone(
    draft: JobDraft, columns: list[Column], tuning: Tuning | None
) -> tuple[Backbone, Branch, str] | None:
    """Returns the backbone to recommend, its branch and the reason, if the data has photographs or prose."""
    if branch := branch_for(draft, columns, "image"):
        if is_small_and_grey(branch.column):
            return None
        best = BACKBONES["dinov2-small"]
        if tuning != "lora" and draft.rows * best.multiply_adds > MAX_WORK["best"]:
            reason = "It already knows photographs, and is the quickest on so many."
            return BACKBONES["resnet18.a1_in1k"], branch, reason
        return best, branch, "It already knows photographs, so it needs far fewer of yours."
    if not (branch := branch_for(draft, columns, "text")) or not branch.text:
        return None
    is_in_table = any(each.type != "text" for each in columns)
    if branch.text.mean_words < (_MIN_WORDS_IN_TABLE if is_in_table else _MIN_WORDS):
        return None
    if branch.text.is_english:
        reason = "It already knows English, so it needs far fewer of your texts."
        return BACKBONES["all-MiniLM-L6-v2"], branch, reason
    reason = f"It knows over 50 languages, and `{branch.column.name}` is not all in English."
    return BACKBONES["paraphrase-multilingual-MiniLM-L12-v2"], branch, reason
