"""The backbones of one server: each is fetched in the background, and kept as a model and a checkpoint."""

import logging
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from app.background.process import Child, ChildDiedError
from app.checkpoints import exchange
from app.common.disk import disk_full_behind
from app.errors import Conflict, NotFound, Refusal
from app.learning.recipe_codec import dump_recipe
from app.pretrained import hub
from app.pretrained.backbones import BACKBONES, WEIGHTS_FILE, Backbone, Start
from app.settings import Settings
from app.store import Store
from engine.errors import EngineError, suggest
from engine.formats import open_weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Standing:
    status: str
    progress: float = 0.0
    error: str | None = None
    model_id: int | None = None
    checkpoint_id: int | None = None


class _Fetch:
    """One backbone's thread, which any other may stop."""

    def __init__(self, backbone: Backbone, run: Callable[["_Fetch"], None]) -> None:
        self.backbone = backbone
        self.standing = Standing("fetching")
        self.is_stopped = False
        self.child: Child | None = None
        self.thread = threading.Thread(target=run, args=(self,), name=backbone.name, daemon=True)

    def stop(self) -> None:
        self.is_stopped = True
        if self.child:
            self.child.kill()
        self.thread.join()


def backbone_named(name: str) -> Backbone:
    if name not in BACKBONES:
        raise NotFound(f"There is no backbone `{name[:60]}`. {suggest(name, BACKBONES)}")
    return BACKBONES[name]


class BackboneLibrary:
    def __init__(self, store: Store, settings: Settings, scratch: Path) -> None:
        self._store, self._scratch = store, scratch
        self._own_folder = settings.data_dir / "backbones"
        self._brought = settings.backbones_dir or self._own_folder
        self._fetches: dict[str, _Fetch] = {}
        self._lock = threading.Lock()
        for backbone in BACKBONES.values():
            if self._note(backbone).exists():
                self._note(backbone).unlink()
                self.fetch(backbone)

    def standing(self, backbone: Backbone) -> Standing:
        # Read before the store is, or a fetch that ends in between would seem never to have been.
        fetch = self._fetches.get(backbone.name)
        standing = fetch.standing if fetch else Standing("absent")
        if checkpoint := self._store.checkpoints.of_backbone(backbone.name):
            return Standing("ready", 1.0, None, checkpoint.model_id, checkpoint.id)
        return standing

    def start(self, name: str) -> Start:
        backbone = backbone_named(name)
        if (checkpoint_id := self.standing(backbone).checkpoint_id) is None:
            raise Conflict(
                f"{backbone.title} is not on this server yet. Fetch it, and wait until it is `ready`."
            )
        return Start(backbone, checkpoint_id)

    def fetch(self, backbone: Backbone) -> None:
        """Does nothing if it is here or on its way."""
        with self._lock:
            if self.standing(backbone).status not in ("ready", "fetching"):
                self._own_folder.mkdir(exist_ok=True)
                self._note(backbone).touch()
                fetch = self._fetches[backbone.name] = _Fetch(backbone, self._run)
                fetch.thread.start()

    def cancel(self, backbone: Backbone) -> None:
        with self._lock:
            if fetch := self._fetches.pop(backbone.name, None):
                fetch.stop()
                self._note(backbone).unlink(missing_ok=True)

    def close(self) -> None:
        with self._lock:
            for fetch in self._fetches.values():
                fetch.stop()

    def _note(self, backbone: Backbone) -> Path:
        """It is there while a fetch is unfinished, so that the next server takes that up."""
        return self._own_folder / f".fetching-{backbone.name}"

    def _run(self, fetch: _Fetch) -> None:
        error = None
        try:
            self._bring_in(fetch)
        except Refusal as refusal:
            error = str(disk_full_behind(refusal) or refusal)
        except Exception as fault:
            logger.exception("The backbone %s could not be stored.", fetch.backbone.name)
            error = f"The server failed with {type(fault).__name__}. Its log has the details."
        if not fetch.is_stopped:
            self._note(fetch.backbone).unlink(missing_ok=True)
            # From here on the store says whether it is ready, as its checkpoint may be deleted.
            fetch.standing = Standing("failed", error=error) if error else Standing("absent")

    def _bring_in(self, fetch: _Fetch) -> None:
        backbone = fetch.backbone
        graph, recipe = backbone.graph(), backbone.recipe
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            brought = next((path for path in self._places(backbone) if path.is_file()), None)
            path = brought or self._download(fetch, Path(scratch))
            try:
                with exchange.stored(self._store, open_weights(path), recipe.network(graph)) as lease:
                    title = f"{backbone.title} (ImageNet)"
                    self._store.checkpoints.add_backbone(
                        backbone.name, title, graph, dump_recipe(recipe), lease
                    )
            except (Refusal, EngineError, OSError) as fault:
                is_fresh = path.is_relative_to(scratch)
                subject, advice = (
                    ("The download", "Try again") if is_fresh else (path, "Replace or remove it")
                )
                raise Refusal(
                    f"{subject} cannot serve as `{backbone.repository}`. {fault} {advice}."
                ) from fault

    def _places(self, backbone: Backbone) -> list[Path]:
        """A file by itself, or as a clone of the repository has it."""
        folders = (backbone.name, backbone.repository)
        alone = self._brought / f"{backbone.name}.safetensors"
        return [alone, *(self._brought / folder / WEIGHTS_FILE for folder in folders)]

    def _download(self, fetch: _Fetch, scratch: Path) -> Path:
        backbone, message = fetch.backbone, None
        with closing(Child(hub.download)) as fetch.child:
            fetch.child.send((backbone.repository, WEIGHTS_FILE, scratch))
            try:
                while not fetch.is_stopped and isinstance(message := fetch.child.receive(), float):
                    fetch.standing = Standing("fetching", max(message, fetch.standing.progress))
            except ChildDiedError as death:
                message = f"the process that was downloading it {death}"
        if isinstance(message, Path):
            return message
        address = f"https://huggingface.co/{backbone.repository}/resolve/main/{WEIGHTS_FILE}"
        raise Refusal(
            f"{backbone.title} could not be downloaded from the Hugging Face Hub: {message}. "
            f"If the server is offline, download {address} on another machine, "
            f"copy it to {self._places(backbone)[0]} and try again."
        )
