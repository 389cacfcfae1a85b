"""Reads the classes and splits of a YOLO data set. A path in its files is only compared with the upload's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import yaml

from app.data.readers.boxes.annotations import cleaned
from app.data.readers.boxes.image_finder import ImageFinder, telling_folders
from app.data.readers.entries import Entry, parts_of
from app.data.readers.folders import Folders, SplitLists, folder_splits
from app.data.readers.naming import SPLIT_WORDS, split_order
from app.data.readers.split_lists import MAX_LIST_BYTES
from app.data.spelling import clean
from app.errors import Refusal

_MAX_SETTINGS_BYTES = 1 << 20
_NAMES_KEY = re.compile(r"""(?m)(^|[\r{,])\s?["']?names["']? *:""")
_NAME_LISTS = ("classes.txt", "_classes.txt", "labels.txt", "_darknet.labels")


class Settings(NamedTuple):
    file: Entry
    names: dict[int, str]
    paths: dict[str, list[str]]
    """Lists each split's folders and files of names."""
    has_keypoints: bool = False


class _TextLoader(yaml.SafeLoader):
    """Loads safely, keeps `no` and `007` as text, and refuses aliases, by which a small file can be huge."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def fetch_alias(self) -> None:
        raise yaml.YAMLError("it has an alias, so write the value out in its place")


def text_of(file: Entry, maximum: int) -> str:
    """Returns a small text file's content. Windows writes UTF-16 with a mark at its start."""
    if file.size > maximum:
        raise Refusal(f"`{file.name}` is over {maximum >> 20} MB, the limit for such a file.")
    content = file.read()
    try:
        return content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeError as error:
        raise Refusal(f"`{file.name}` is not UTF-8 text. Save it as UTF-8.") from error


def is_settings(file: Entry) -> bool:
    """Returns whether a file names classes, as `data.yaml`, `classes.txt` and `obj.names` do."""
    if file.suffix in (".yaml", ".yml"):
        start = file.read(_MAX_SETTINGS_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
        return bool(_NAMES_KEY.search(start))
    return file.suffix == ".names" or file.parts[-1].lower() in _NAME_LISTS


def read_settings(file: Entry) -> Settings:
    text = text_of(file, _MAX_SETTINGS_BYTES)
    if file.suffix not in (".yaml", ".yml"):
        return Settings(file, dict(enumerate(filter(None, map(clean, text.splitlines())))), {})
    try:
        document = yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError) as error:
        raise Refusal(f"`{file.name}` cannot be read as YAML: {' '.join(str(error).split())}.") from error
    names = document.get("names") if isinstance(document, dict) else None
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(
        re.fullmatch("[0-9]{1,9}", str(number)) and isinstance(name, str) for number, name in names.items()
    ):
        raise Refusal(f"`names` in `{file.name}` must be a list of classes, or map numbers to classes.")
    paths = {
        SPLIT_WORDS[key]: [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, str)]
        for key, value in document.items()
        if key in SPLIT_WORDS
    }
    names = {int(number): cleaned(name) or str(number) for number, name in names.items()}
    return Settings(file, names, paths, "kpt_shape" in document)


def listed_splits(settings: Settings, images: Sequence[Entry], others: Sequence[Entry]) -> SplitLists | None:
    """Returns the splits that a YAML file gives, if it gives more than one."""
    by_folder: dict[Folders, list[Entry]] = defaultdict(list)
    for image in images:
        by_folder[image.folders].append(image)
    listed, seen = SplitLists({}, [settings.file]), list[set[Entry]]()
    finder = ImageFinder(images)
    lists = [each for each in others if each.suffix == ".txt"]
    for split in sorted(settings.paths, key=split_order):
        named: set[Entry | None] = set()
        for path in set(settings.paths[split]) - {""}:
            if not path.lower().endswith(".txt"):
                folders = _under(path, settings.file, list(by_folder))
                named.update(image for folder in folders for image in by_folder[folder])
                continue
            wanted = set(_under(path, settings.file, [each.parts for each in lists]))
            for file in (each for each in lists if each.parts in wanted):
                listed.files.append(file)
                lines = filter(None, map(str.strip, text_of(file, MAX_LIST_BYTES).splitlines()))
                named.update(finder.find(file, line, split) for line in lines)
        # Small sets often name their training images for validation too, which holds nothing out.
        if (found := set(filter(None, named))) and found not in seen:
            seen.append(found)
            listed.splits.update(dict.fromkeys(found, split))
    if len(covered := set(listed.splits.values())) < 2:
        return None
    for image, own in folder_splits(images).items():
        if own and own not in covered:
            listed.splits.setdefault(image, own)
    return listed


def _under(path: str, settings: Entry, known: Sequence[Folders]) -> list[Folders]:
    """Returns the known paths that lie at or under a path, of which only the end may be the upload's."""
    parts = parts_of(path)
    whole = (*settings.folders, *parts)
    if found := [each for each in known if each[: len(whole)] == whole]:
        return found
    for ending in (parts[start:] for start in range(len(parts))):
        # `../test/images` must not come to mean every folder that is called `images`.
        if ending != parts and not telling_folders(ending):
            break
        inside = f"/{'/'.join(ending)}/".casefold()
        if found := [each for each in known if inside in f"/{'/'.join(each)}/".casefold()]:
            return found
    return []
