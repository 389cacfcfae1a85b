"""The features of frozen layers: the cache, and workers that fill and read it."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from app.common.folder_cache import FolderCache
from app.data.dataset import Column, Dataset
from app.errors import DiskFull
from app.jobs import feature_cache, frozen_features
from app.jobs.disk_full import DiskSpaceWait
from app.jobs.feature_cache import CachedFeatures, CacheFullError
from app.jobs.messages import Assignment, Commands, Ended, FeatureProgress, Notice, Snapshot
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.worker import train
from app.limits import FEATURE_CACHE
from engine.train.frozen_prefix import FeatureExtractor
from tests.engine.support.fake_gpu import fake_backend
from tests.support.data import assert_identical, assert_within
from tests.support.frozen import frozen_model, image_files
from tests.support.learning import image_column

ROWS = np.arange(40)
ENTRY_BYTES = len(ROWS) * (2 * 4 + 1)


def entry(root, held, digit=0):
    return CachedFeatures(FolderCache(root), f"data-{str(digit) * 64}", len(ROWS), [(2,)], held)


def squares(rows):
    return [np.stack([rows, rows**2], axis=1).astype(np.float32)]


def kept(root):
    return sorted(folder.name[-1] for folder in root.glob("data-*"))


def test_workers_that_fill_at_once_share_the_rows_and_compute_none_twice(tmp_path):
    all_at_work, first_blocks = threading.Barrier(3, timeout=60), threading.local()

    def compute(rows):
        if not vars(first_blocks):
            first_blocks.done = all_at_work.wait()
        return squares(rows)

    def fill(_):
        with ExitStack() as held:
            count = sum((own := entry(tmp_path, held)).fill(ROWS, compute, 4))
            np.testing.assert_array_equal(own.tables[0], squares(ROWS)[0])
            return count

    with ThreadPoolExecutor(3) as workers:
        assert sum(workers.map(fill, range(3))) == len(ROWS)


def test_rows_count_as_filled_only_once_they_are_on_the_disk_and_a_damaged_entry_starts_again(
    tmp_path, monkeypatch
):
    with ExitStack() as held, monkeypatch.context() as patched:
        filling = entry(tmp_path, held).fill(ROWS, squares, 8)
        next(filling)
        patched.setattr(os, "fsync", no_room)
        with pytest.raises(OSError, match="No space"):
            next(filling)
    with ExitStack() as held:
        assert entry(tmp_path, held).missing(ROWS).tolist() == ROWS[8:].tolist()
    next(tmp_path.glob("data-*/0")).write_bytes(b"cut short")
    with ExitStack() as held:
        assert len(entry(tmp_path, held).missing(ROWS)) == len(ROWS)


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_least_recently_used_goes_first_and_never_one_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv(FEATURE_CACHE.variable, str(3 * ENTRY_BYTES))
    for age, digit in enumerate((1, 2, 3)):
        with ExitStack() as held:
            entry(tmp_path, held, digit)
        os.utime(next(tmp_path.glob(f"data-{digit}*")), (age, age))
    for digit in (1, 4):
        with ExitStack() as held:
            entry(tmp_path, held, digit)
    assert kept(tmp_path) == ["1", "3", "4"]
    with ExitStack() as held:
        entry(tmp_path, held, 3)
        os.utime(next(tmp_path.glob("data-3*")), (0, 0))
        entry(tmp_path, held, 5), entry(tmp_path, held, 6)
        with pytest.raises(
            CacheFullError, match=r"jobs that are running is past the limit.*--max-feature-cache"
        ):
            entry(tmp_path, held, 7)
    assert kept(tmp_path) == ["3", "5", "6"]


def test_a_job_that_cannot_save_takes_the_room_of_unused_features(tmp_path, monkeypatch):
    def save():
        if "1" in kept(tmp_path):
            raise DiskFull("The disk is full.")
        return kept(tmp_path)

    monkeypatch.setattr("app.jobs.disk_full._SECONDS_BETWEEN_TRIES", 0)
    with ExitStack() as held:
        with ExitStack() as earlier:
            entry(tmp_path, earlier, 1), entry(tmp_path, held, 2)
        gives_up = iter([False, True]).__next__
        assert DiskSpaceWait(1, gives_up, FolderCache(tmp_path)).write(save) == ["2"]


IMAGES = 30


class Worker:
    """Runs jobs on one dataset, and counts the images that the backbone is given."""

    def __init__(self, folder):
        labels = Column("y", "number", np.arange(IMAGES) % 3.0)
        self.dataset = Dataset([image_column("image", image_files(IMAGES), (3, 16, 16)), labels])
        self.dataset.save(folder / "dataset")
        self.folder, self.images = folder, 0

    def events(self, data=None, commands=Commands, weights_seed=0, **settings):
        data = {"dataset_id": 1, "target": "y", "task": "classification", "normalize": False, **(data or {})}
        asked = JobSettings(data=data, **{"epochs": 2, "batch_size": 8, "device": "cpu", **settings})
        resolved = resolve(asked, frozen_model(), self.dataset)
        resolved.network.initialize(weights_seed)
        assignment = Assignment(
            resolved.settings, frozen_model(), resolved.recipe, self.folder / "dataset", self.folder, {}, {}
        )
        self.images = 0
        events = list(train(replace(assignment, weights=resolved.network.get_states()), commands))
        assert events[-1] == Ended()
        return events

    def images_for(self, *arguments, **settings):
        self.events(*arguments, **settings)
        return self.images


@pytest.fixture
def worker(tmp_path, monkeypatch):
    worker, extract = Worker(tmp_path), FeatureExtractor.__call__

    def counted(extractor, inputs, rows):
        worker.images += len(inputs["image"])
        return extract(extractor, inputs, rows)

    monkeypatch.setattr(FeatureExtractor, "__call__", counted)
    monkeypatch.setattr("engine.train.frozen_prefix.extractor.BATCH_SIZE", 2)
    monkeypatch.setattr("engine.backends.backend_for", lambda _: "numpy")
    return worker


def weights_of(events):
    first, *_, last = (each for each in events if isinstance(each, Snapshot))
    return first.weights | last.weights


def metrics_of(events):
    *_, last = (each for each in events if isinstance(each, Snapshot))
    return {name: last.metrics[name] for name in ("loss", "val_loss")}


def notices(events):
    return " ".join(each.message for each in events if isinstance(each, Notice))


def assert_alike(ours, theirs):
    assert metrics_of(ours) == pytest.approx(metrics_of(theirs), rel=1e-4)
    assert list(weights_of(ours)) == list(weights_of(theirs))
    for name, values in weights_of(theirs).items():
        assert_within(weights_of(ours)[name], values, 1e-4)


def test_jobs_share_features_unless_their_values_would_differ(worker):
    assert worker.images_for() == IMAGES
    assert worker.images_for({"validation": 0.4}, seed=5, batch_size=4, optimizer={"lr": 0.1}) == 0
    assert worker.images_for(weights_seed=1) == IMAGES
    assert worker.images_for({"normalize": True}) == IMAGES
    assert worker.images_for(augmentation={"flip": "horizontal"}, weights_seed=2, epochs=1) == 0


@pytest.mark.parametrize(
    ("trouble", "said"),
    [("limit", "past the limit of 1 KB"), ("disk", "too little room"), ("writing", "No space left")],
)
def test_without_room_a_job_says_so_and_trains_the_whole_network_alike(worker, monkeypatch, trouble, said):
    with monkeypatch.context() as patched:
        if trouble == "limit":
            patched.setenv(FEATURE_CACHE.variable, "1KB")
        elif trouble == "disk":
            patched.setattr(feature_cache, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
        else:
            patched.setattr(os, "fsync", no_room)
        whole = worker.events()
    assert "run again in every epoch" in notices(whole)
    assert said in notices(whole)
    cut = worker.events()
    assert (worker.images, notices(cut)) == (IMAGES, "")
    assert_alike(cut, whole)


def test_a_stop_is_heard_while_filling_and_what_was_done_is_kept(worker):
    events = worker.events(commands=lambda: Commands(stop=True))
    assert events == [FeatureProgress(16, IMAGES), Ended()]
    resumed = worker.events()
    assert worker.images == IMAGES - 16
    FolderCache(worker.folder / "features").shrink(0)
    assert_identical(weights_of(worker.events()), weights_of(resumed))
    assert worker.images == IMAGES


@pytest.mark.full
def test_a_gpu_keeps_features_of_its_own(worker, monkeypatch):
    on_host = worker.events()
    for module in (frozen_features.__name__, "engine.train.trainer"):
        monkeypatch.setattr(f"{module}.open_backend", lambda *_, **__: fake_backend())
    assert_alike(worker.events(), on_host)
    assert worker.images == IMAGES
