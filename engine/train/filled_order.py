"""Fills epochs up to a given number of rows, so that trainers on unequal data take equally many steps."""

from dataclasses import replace

import numpy as np

from engine.kernels.dtypes import Array
from engine.train.batch_order import BatchOrder, Epoch
from engine.train.length_buckets import BucketedOrder, Buckets


class FilledOrder(BatchOrder):
    """Has every row in each epoch, and then some again, which are drawn anew for each epoch.

    The epoch is filled up to whole batches, so that no short batch needs a plan of its own.
    """

    def __init__(
        self,
        rows: Array,
        batch_size: int,
        *,
        at_least: int,
        buckets: Buckets | None,
        seed: int,
        shuffle: bool,
    ) -> None:
        super().__init__(rows, batch_size, seed=seed)
        self.batch_size = min(batch_size, at_least)
        total = at_least + -at_least % self.batch_size
        self._bucket_of = buckets.of_rows if buckets else np.zeros(len(rows), np.int64)
        # These are places among the rows sorted by bucket, so every epoch has the same shapes of batch.
        self._repeated = np.linspace(0, len(rows), total - len(rows), endpoint=False).astype(np.int64)
        of_places = np.concatenate([self._bucket_of, np.sort(self._bucket_of)[self._repeated]])
        self._places = (
            BucketedOrder(np.arange(total), self.batch_size, replace(buckets, of_rows=of_places), seed=seed)
            if buckets
            else BatchOrder(np.arange(total), self.batch_size, seed=seed, shuffle=shuffle)
        )
        self.step_counts = self._places.step_counts

    def epoch(self, number: int) -> Epoch:
        drawn = np.random.default_rng([self._seed % 2**64, number, 1]).permutation(len(self.rows))
        repeats = drawn[np.argsort(self._bucket_of[drawn], kind="stable")][self._repeated]
        epoch = self._places.epoch(number)
        return replace(epoch, rows=np.concatenate([self.rows, self.rows[repeats]])[epoch.rows])
