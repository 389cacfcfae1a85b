import gzip
import io
import tarfile

import pytest

from app.errors import Refusal
from tests.support.images import image_files, png, tarred, zipped

PETS = image_files(["./pets/cat/1.png", "./pets/crème/2.png", f"./pets/dog/{'long' * 40}.png"])


def special(kind, target="", size=0):
    member = tarfile.TarInfo()
    member.type, member.linkname, member.size = kind, target, size
    return member


@pytest.mark.parametrize("name", ["pets.tar.gz", "pets.tgz", "pets.tar"])
def test_a_tar_gives_what_a_zip_does(read, name):
    dataset, expected = read(tarred(PETS, name)), read(zipped(PETS))
    assert (dataset["image"].sources, dataset["label"].labels) == (
        expected["image"].sources,
        ("cat", "crème", "dog"),
    )
    assert [dataset["image"].content(row) for row in range(3)] == list(PETS.values())
    assert read(tarred({"d/train.csv": "a,b\n1,x\n", "d/test.csv": "a,b\n2,y\n"}, name)).splits == {
        "train": 1,
        "test": 1,
    }


def test_several_tars_stand_for_folders(read):
    dataset = read(*(tarred({"1.png": png(0)}, f"{name}.tar.gz") for name in ("cats", "dogs")))
    assert dataset["label"].labels == ("cats", "dogs")


def test_no_link_or_name_leads_out_of_the_archive(read, tmp_path):
    (outside := tmp_path / "outside.png").write_bytes(png(9))
    members = {
        "a/1.png": png(0),
        "a/copy.png": special(tarfile.LNKTYPE, "a/1.png"),
        "a/soft.png": special(tarfile.SYMTYPE, str(outside)),
        "a/hard.png": special(tarfile.LNKTYPE, str(outside)),
        "a/pipe.png": special(tarfile.FIFOTYPE),
        "../escaped/2.png": png(1),
    }
    dataset = read(tarred(members))
    assert dataset["image"].sources == ("a/1.png", "a/copy.png", "escaped/2.png")
    assert [dataset["image"].content(row) for row in range(3)] == [png(0), png(0), png(1)]
    assert "Left out 3 links or special files" in dataset.warnings[0]
    assert not (tmp_path / "escaped").exists()


def with_attributes(attributes):
    file, member = io.BytesIO(), tarfile.TarInfo("a.csv")
    member.pax_headers = attributes
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(member)
    return "odd.tar.gz", file.getvalue()


WHOLE = tarred(image_files(["a/1.png", "b/1.png"]), "pets.tar")[1]
LINKS = {f"{n}.csv": special(tarfile.LNKTYPE, "a.csv") for n in range(3)}


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (("cut.tar", WHOLE[:1024]), "breaks off"),
        (("cut.tar", WHOLE[:1600]), "cut short"),
        (("spoilt.tar", WHOLE[:1024] + b"?" * 512 + WHOLE[1536:]), "breaks off"),
        (("cut.tar.gz", gzip.compress(WHOLE)[:-30]), "cut short"),
        (with_attributes({"comment": "x" * 100_000}), "header is too large"),
        (with_attributes({"size": "-512"}), "cannot be read"),
        (with_attributes({"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 40)}), "limit of 1 MB"),
        (tarred({"zeros.csv": bytes(2 << 20)}), "limit of 1 MB"),
        (tarred({"a.csv": bytes(400_000)} | LINKS), "limit of 1 MB"),
        (tarred({f"{n}": special(tarfile.DIRTYPE) for n in range(11)}), "limit of 10 files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_and_bombs_are_refused(read, monkeypatch, file, cause):
    monkeypatch.setenv("LAYERSMITH_MAX_UNPACKED", "1MB")
    monkeypatch.setenv("LAYERSMITH_MAX_ARCHIVE_FILES", "10")
    with pytest.raises(Refusal, match=cause):
        read(file)
