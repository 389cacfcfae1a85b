"""Has a language model write a little after each epoch, to show how far it has come."""

from app.learning.preprocessing import Preprocessing
from app.learning.writing import Sampling
from engine.train import Predictor
from engine.train.generation import Generator

_LENGTHS = range(32, 201)
_WEIGHTS_READ = 2 * 10**9  # Each token reads them all, so a large model writes less.


class TextSampler:
    def __init__(self, preprocessing: Preprocessing, seed: int) -> None:
        self._writer, self._seed = preprocessing.writer(), seed
        self._predictor: Predictor | None = None

    def sample(self, predictor: Predictor) -> str:
        """Returns a text with no prompt, or several short documents, each on a new line."""
        if predictor is not self._predictor:  # A job that moves to other threads has a new one.
            self._predictor, self._generator = predictor, Generator(predictor)
        weights = sum(each.size for each in predictor.network.params())
        length = left = min(max(_WEIGHTS_READ // weights, _LENGTHS[0]), _LENGTHS[-1])
        texts: list[str] = []
        while left > length // 2:
            # The seeds are the same in every epoch, so that what differs is the model.
            parts = [
                *self._writer.write(self._generator.tokens, "", Sampling(left, seed=self._seed + len(texts)))
            ]
            texts.append("".join(parts))
            left -= len(parts) + 1
        return "\n".join(texts)
