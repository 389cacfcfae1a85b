"""Reads images and their masks into a dataset."""

from collections.abc import Mapping, Sequence

from app.data.dataset import Dataset
from app.data.readers.entries import Entry
from app.data.readers.folders import SplitLists, folder_splits, outside_splits
from app.data.readers.naming import counted, split_order, split_sizes
from app.data.readers.packing import Cell, Packer
from app.data.readers.pairing import NO_MASKS, Pairing
from app.errors import Refusal, listing


def read_pairs(
    files: Sequence[Entry], pairing: Pairing, listed: SplitLists | None, packer: Packer
) -> Dataset:
    images, splits, warnings = _in_splits(files, pairing, listed)
    masked = {splits[image] for image in images if image in pairing.masks}
    # A split with no masks at all, such as a contest's test images, is there to be predicted.
    bare = {splits[image] for image in images} - masked - {None} if masked else set()
    if others := [image for image in images if splits[image] in bare - {"test"}]:
        what = counted(len(others), f"{splits[others[0]]} image")
        warnings.append(f"Left out {what}: that split has no masks.")
        images = [image for image in images if splits[image] not in bare - {"test"}]
    if "test" in bare:
        warnings.append("The test split has no masks, so its images can be predicted but not scored.")
    images.sort(key=lambda image: split_order(splits[image]))
    rows: list[list[Cell]] = [
        [image, pairing.masks.get(image) or (None if splits[image] in bare else _no_mask(image))]
        for image in images
    ]
    rows += [[fault, mask] for mask, fault in pairing.faults.items()]
    columns, kept, faults = packer.pack({"image": "image", "mask": "mask"}, rows)
    sizes = split_sizes(splits[images[index]] for index in kept)
    return Dataset(columns, sizes if len(sizes) > 1 else {}, [*warnings, *pairing_notes(pairing), *faults])


def _no_mask(image: Entry) -> Refusal:
    return Refusal(f"`{image.name}` has no mask with the same name before the extension.")


def _in_splits(
    files: Sequence[Entry], pairing: Pairing, listed: SplitLists | None
) -> tuple[list[Entry], Mapping[Entry, str | None], list[str]]:
    """Returns the images that make rows, the split of each, and notes on what was left out."""
    splits, masks = folder_splits(files), pairing.all_masks()
    has_test = any(splits[image] == "test" for image in pairing.images)
    wanted = pairing.images | {x for x in files if not has_test and splits[x] == "test" and x not in masks}
    images, warnings = [image for image in files if image in wanted], []
    if rest := [each.name for each in files if each not in wanted and each not in masks]:
        warnings.append(
            f"Left out {counted(len(rest), 'image')} of a kind with no masks: {listing(rest, 3)}."
        )
    if listed:
        return (
            [each for each in images if each in listed.splits],
            listed.splits,
            warnings + listed.notes(images),
        )
    if {splits[image] for image in images} == {None, "test"}:
        splits = {image: splits[image] or "train" for image in images}
    if len({splits[image] for image in images} - {None}) > 1:
        warnings += outside_splits([image for image in images if not splits[image]])
        return [image for image in images if splits[image]], splits, warnings
    return images, dict.fromkeys(images), warnings


def pairing_notes(pairing: Pairing) -> list[str]:
    image, mask = next(iter(pairing.masks.items()))
    notes = []
    if not pairing.is_named:
        notes.append(
            f"Files such as `{mask.name}` have the names and sizes of images such as `{image.name}`, and "
            f"few levels, so they are their masks. If they are a class, set `masks` to `{NO_MASKS}`."
        )
    if pairing.joined:
        names = listing(file.name for file in pairing.joined[:2])
        notes.append(f"Where an image has several masks, such as {names}, they were joined into one.")
    if pairing.spare:
        notes.append(
            f"The masks are those like `{mask.name}`, and not those like "
            f"{listing((files[0].name for files in pairing.spare), 3)}. To take others, set `masks` to their "
            "folder or the ending of their names."
        )
    return notes
