"""Defines the view of a language model, whose samples are passages."""

import codecs

import numpy as np

from app.data.dataset import Rows
from app.learning.scaling import Floats
from app.learning.tasks.base import Array, OutputColumns
from app.learning.tasks.language import CHARACTERS, LOSSES, OFFSET, Language
from app.learning.tasks.views.base import EvaluationView, Json
from engine.train.examples import IGNORE_INDEX


class PassageView(EvaluationView[Language], task="language"):
    """Shows passages by their loss per character, with the loss of each token."""

    @classmethod
    def keep(cls, target: Language, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        error = summary[:, LOSSES].sum(axis=1) / np.maximum(summary[:, CHARACTERS], 1)
        return {"error": error, "tokens": encoded.astype(np.int32)}

    def answers(self, places: Rows) -> list[Json]:
        found = [self._tokens(place) for place in places.tolist()]
        return [{"actual": "".join(each["text"] for each in own), "tokens": own} for own in found]

    def listed(self, places: Rows) -> list[Json]:
        """Returns the passages. One of prose has its own line as its origin, in place of its row's first."""
        found, column = super().listed(places), self.samples.dataset[self.target.column]
        for each, offset in zip(found, self.arrays["summary"][places, OFFSET].tolist(), strict=True):
            if column.is_prose and each["origin"]["file"]:
                each["origin"]["number"] += column.content(each["row"]).count(b"\n", 0, int(offset))
        return found

    def tabulate(self, places: Rows) -> OutputColumns:
        texts = [each["actual"] for each in self.answers(places)]
        return {"passage": texts, "loss per character": self.arrays["error"][places]}

    def _tokens(self, place: int) -> list[Json]:
        """Returns a passage's tokens with their losses. Those that spell one character together are one."""
        context, decoder = self.target.context, codecs.getincrementaldecoder("utf-8")("ignore")
        found, loss = list[Json](), 0.0
        for token, own in zip(
            self.arrays["tokens"][place], self.arrays["summary"][place, LOSSES], strict=True
        ):
            if token == IGNORE_INDEX:
                break
            text, loss = decoder.decode(context.spellings[token]), loss + float(own)
            if text or token == context.end:
                found.append({"text": text, "loss": loss})
                loss = 0.0
        return found
