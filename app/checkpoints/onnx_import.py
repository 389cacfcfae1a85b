"""An ONNX file to a model and a checkpoint. A child reads it, so its time and memory are not the server's."""

import threading
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from app.background.process import Child, ChildDiedError
from app.checkpoints import exchange
from app.checkpoints.onnx_conversion import convert
from app.errors import Refusal
from app.store import Store
from app.store.models import SavedModel
from app.store.tables import CheckpointRow

MIN_SECONDS = 30
BYTES_PER_SECOND = 2_000_000  # far slower than any real model is read


def import_onnx(
    store: Store, path: Path, companions: Mapping[str, Path], name: str
) -> tuple[SavedModel, CheckpointRow]:
    """It writes a file beside `path`."""
    converted = path.with_suffix(".safetensors")
    seconds = (
        MIN_SECONDS + sum(each.stat().st_size for each in (path, *companions.values())) // BYTES_PER_SECOND
    )
    with closing(Child()) as child:
        limit = threading.Timer(seconds, child.kill)
        started = time.monotonic()
        limit.start()
        try:
            child.call(convert, path, companions, converted, name)
        except ChildDiedError:
            if time.monotonic() - started < seconds:
                raise
            raise Refusal(
                f"This ONNX model was still being read after {seconds:,} seconds, "
                "which is the limit for a file of its size."
            ) from None
        finally:
            limit.cancel()
    return exchange.import_model(store, converted)
