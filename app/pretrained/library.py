"""Fetches a server's backbones in the background, and keeps each as a model and a checkpoint."""

import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from app.background.tasks import Task, TaskQueue
from app.checkpoints import files as checkpoint_files
from app.checkpoints.metadata import load_metadata
from app.errors import Conflict, NotFound, Refusal, listing
from app.learning.recipe_codec import dump_recipe, load_recipe
from app.pretrained import hub
from app.pretrained.backbones import BACKBONES, Backbone, ResNet, StoredBackbone
from app.pretrained.conversion import WEIGHTS_FILE, Files, convert
from app.settings import Settings
from app.store import Store
from engine.errors import EngineError, suggest
from engine.formats import open_weights


@dataclass(frozen=True)
class BackboneStatus:
    status: str
    progress: float = 0.0
    error: str | None = None
    model_id: int | None = None
    checkpoint_id: int | None = None


class _FetchRecords:
    """Keeps the status of each fetch. A file marks an unfinished one, for the next server to take up."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.statuses: dict[str, BackboneStatus] = {}

    def begin(self, name: str) -> None:
        self._folder.mkdir(exist_ok=True)
        self._marker(name).touch()
        self.note_progress(name, 0.0)

    def unfinished(self) -> list[str]:
        return [name for name in BACKBONES if self._marker(name).exists()]

    def note_progress(self, name: str, share: float) -> None:
        self.statuses[name] = BackboneStatus("fetching", share)

    def fail(self, name: str, error: str) -> None:
        self._marker(name).unlink(missing_ok=True)
        self.statuses[name] = BackboneStatus("failed", error=error)

    def forget(self, name: str) -> None:
        self._marker(name).unlink(missing_ok=True)
        self.statuses.pop(name, None)

    def _marker(self, name: str) -> Path:
        return self._folder / f".fetching-{name}"


def backbone_named(name: str) -> Backbone:
    if name not in BACKBONES:
        raise NotFound(f"There is no backbone `{name[:60]}`. {suggest(name, BACKBONES)}")
    return BACKBONES[name]


class BackboneLibrary:
    def __init__(self, store: Store, settings: Settings, scratch: Path) -> None:
        self._store, self._scratch = store, scratch
        self._local_dir = settings.backbones_dir or settings.data_dir / "backbones"
        self._records = _FetchRecords(settings.data_dir / "backbones")
        self._lock = threading.Lock()
        self._queue = TaskQueue("download", len(BACKBONES), self._records, self._task)

    def status_of(self, backbone: Backbone) -> BackboneStatus:
        # Read before the store is, or a fetch that ends in between would seem never to have been.
        status = self._records.statuses.get(backbone.name, BackboneStatus("absent"))
        if checkpoint := self._store.checkpoints.of_backbone(backbone.name):
            return BackboneStatus("ready", 1.0, None, checkpoint.model_id, checkpoint.id)
        return status

    def start(self, name: str) -> StoredBackbone:
        backbone = backbone_named(name)
        if (checkpoint_id := self.status_of(backbone).checkpoint_id) is None:
            raise Conflict(
                f"{backbone.title} is not on this server yet. Fetch it, and wait until it is `ready`."
            )
        recipe = load_recipe(self._store.checkpoints.get(checkpoint_id).recipe)
        return StoredBackbone(backbone, checkpoint_id, recipe.preprocessing)

    def fetch(self, backbone: Backbone) -> None:
        """Starts to fetch a backbone, unless it is here or on its way."""
        with self._lock:
            if self.status_of(backbone).status not in ("ready", "fetching"):
                self._queue.submit(self._task(backbone.name))

    def cancel(self, backbone: Backbone) -> None:
        with self._lock:
            self._queue.cancel(backbone.name)
            self._records.forget(backbone.name)

    def close(self) -> None:
        self._queue.close()

    def _task(self, name: str) -> Task:
        def work(task: Task) -> None:
            if not self._store.checkpoints.of_backbone(name):  # A server may have died just after storing it.
                self._import_weights(BACKBONES[name], task)
            self._records.forget(name)  # From here on the store tells, as its checkpoint may be deleted.

        self._records.begin(name)
        return Task(name, work)

    def _import_weights(self, backbone: Backbone, task: Task) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            files = self._local_files(backbone) or self._download(backbone, task, Path(scratch))
            try:
                self._store_weights(backbone, files, task, Path(scratch))
            except (Refusal, EngineError, OSError) as fault:
                if fault is task.stopped_by:
                    raise
                path = files[WEIGHTS_FILE] if len(files) == 1 else files[WEIGHTS_FILE].parent
                is_fresh = path.is_relative_to(scratch)
                subject, advice = (
                    ("The download", "Try again") if is_fresh else (path, "Replace or remove it")
                )
                raise Refusal(
                    f"{subject} cannot serve as `{backbone.repository}`. {fault} {advice}."
                ) from fault

    def _store_weights(self, backbone: Backbone, files: Files, task: Task, scratch: Path) -> None:
        graph = backbone.graph()
        if isinstance(backbone, ResNet):
            file, recipe, title = (
                open_weights(files[WEIGHTS_FILE]),
                backbone.recipe,
                f"{backbone.title} (ImageNet)",
            )
        else:
            task.call(convert, files, backbone.title, converted := scratch / "converted.safetensors")
            file = open_weights(converted)
            found = load_metadata(file.metadata)
            if found is None or found.graph != graph:
                raise Refusal("Its settings are those of another model.")
            recipe, title = found.recipe, found.name
        with checkpoint_files.stored(self._store, file, recipe.network(graph)) as lease:
            self._store.checkpoints.add_backbone(backbone.name, title, graph, dump_recipe(recipe), lease)

    def _local_places(self, backbone: Backbone) -> list[Files]:
        """Returns where a backbone's files may lie: as a clone of the repository has them, or a lone one."""
        folders = (self._local_dir / backbone.name, self._local_dir / backbone.repository)
        alone = {WEIGHTS_FILE: self._local_dir / f"{backbone.name}.safetensors"}
        clones = [{name: folder / name for name in backbone.files} for folder in folders]
        return [alone, *clones] if len(backbone.files) == 1 else [*clones]

    def _local_files(self, backbone: Backbone) -> Files | None:
        places = self._local_places(backbone)
        return next((files for files in places if all(path.is_file() for path in files.values())), None)

    def _download(self, backbone: Backbone, task: Task, scratch: Path) -> Files:
        try:
            # Its progress is kept in memory, so every report is cheap.
            return task.call(hub.download, backbone.repository, backbone.files, scratch, report_seconds=0)
        except Refusal as cause:
            address = f"https://huggingface.co/{backbone.repository}/resolve/main/"
            path = self._local_places(backbone)[0][WEIGHTS_FILE]
            names = listing(backbone.files)
            steps = (
                f"{address}{WEIGHTS_FILE} on another machine, copy it to {path}"
                if len(backbone.files) == 1
                else f"{names} from {address} on another machine, copy them to {path.parent}"
            )
            raise Refusal(
                f"{backbone.title} could not be downloaded from the Hugging Face Hub: {cause}. "
                f"If the server is offline, download {steps} and try again."
            ) from cause
