"""Downloads from the Hugging Face Hub. In a process of its own, that can be stopped at once."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from app.data.uploads import ReportProgress
from app.errors import Refusal

_BYTES_PER_REPORT = 1 << 18


def download(
    repository: str, names: Sequence[str], scratch: Path, progress: ReportProgress
) -> dict[str, Path]:
    """Downloads files and returns their paths. A refusal completes "It could not be downloaded: ...".

    Progress is that of the last file, which should be the large one.
    """
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    try:
        small = {name: _fetch(repository, name, scratch, lambda _: None) for name in names[:-1]}
        return small | {names[-1]: _fetch(repository, names[-1], scratch, progress)}
    except OfflineModeIsEnabled as error:
        raise Refusal("HF_HUB_OFFLINE is set") from error
    except HfHubHTTPError as error:
        raise Refusal(f"the answer was {error.response.status_code}") from error
    except Exception as error:
        # Never the library's own text: it may quote a mirror's address, password and all.
        cause = error.strerror if isinstance(error, OSError) else None
        raise Refusal(cause or f"the connection failed ({type(error).__name__})") from error


def _fetch(repository: str, file_name: str, scratch: Path, progress: ReportProgress) -> Path:
    import huggingface_hub as hub
    from tqdm import tqdm

    if isinstance(cached := hub.try_to_load_from_cache(repository, file_name), str):
        return Path(cached)
    # With no network this fails at once, where the download itself would try again for half a minute.
    size = hub.get_hf_file_metadata(hub.hf_hub_url(repository, file_name)).size

    class Meter(tqdm):  # type: ignore[misc]
        def __init__(self, name: str = "", **options: Any) -> None:
            # Early releases of the Hub's library pass a `name`, which tqdm refuses.
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float = 1) -> None:
            self.n += n
            progress(min(1.0, self.n / size) if size else 0.0)

    hub.constants.DOWNLOAD_CHUNK_SIZE = _BYTES_PER_REPORT  # The usual 10 MB would move the bar five times.
    # Not into the user's cache: the store keeps the weights, and a stopped download would leave litter there.
    return Path(hub.hf_hub_download(repository, file_name, cache_dir=scratch, tqdm_class=Meter))
