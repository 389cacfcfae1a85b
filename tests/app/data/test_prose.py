"""Files of prose import whole as the column `text`, and tables that are saved as text stay tables."""

import io
import random
import zipfile

import pytest
import soundfile

from app.data.dataset import Dataset
from app.data.importing import Retyped, Uploaded, build_dataset, preview
from app.data.readers import read_files
from app.data.readers.options import ImportOptions
from app.data.readers.prose import passages
from app.data.uploads import Upload, no_progress
from app.errors import Refusal
from tests.support.prose import story

STORY = story(6000)
CHINESE = "".join(random.Random(0).choices("天地玄黄宇宙洪荒日月盈昃\uff0c。", k=5000))
TEXTS = {
    "paragraphs": STORY,
    "windows": STORY.replace("\n", "\r\n"),
    "old mac": STORY.replace("\n", "\r"),
    "one line": " ".join(STORY.split()),
    "a paragraph a line": STORY.replace("\n\n", "\0").replace("\n", " ").replace("\0", "\n"),
    "padded": "\n\n  \t" + STORY.replace("\n\n", "\n \n\n\t") + "  \n\n",
    "unicode": STORY.replace("cat", 'ca\u0301t\u00a0😀 "NA",').replace("dog", "собака\u2028"),
    "no spaces": CHINESE,
    "sayings": "Look well before you leap.\n%\nHaste makes waste, they say here.\n%\n" * 30,
    "verse": "Roses are red,\nviolets are blue,\n\nsugar is sweet,\nand so are you.\n\n" * 30,
}
TABLES = {
    "tabs": "text\tlabel\n" + "the cat sat on the mat all day\tyes\nand the dog did not like it\tno\n" * 9,
    "commas": "text,label\n" + '"the cat sat, and sat on",yes\nand the dog did not like it,no\n' * 9,
    "padded commas": "work, home, pet\n" + "state gov, New York, a cat\nown firm, Rio, two dogs\n" * 9,
    "spaces": "size colour shape kind\n" + "big red round apple\nsmall green long bean\n" * 9,
    "numbers": "1 2.5 3 4 5\n2 3.5 4 5 6\n" * 9,
    "names": "emma\nolivia\nMary Ann\n" * 9,
    "headed": "review\n" + "the cat sat on the mat all day\nand a dog did not\n" * 9,
}


def upload(folder, name, content):
    (path := folder / f"upload-{len(list(folder.iterdir()))}").write_bytes(content)
    return Upload(name, path)


def read(folder, name, content, **options):
    return read_files([upload(folder, name, content)], ImportOptions(**options), folder)


def whole(dataset, split=None):
    return "".join(dataset["text"].texts(dataset.rows(split)))


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


@pytest.mark.parametrize("kind", TEXTS)
def test_no_character_is_lost(tmp_path, kind):
    dataset = read(tmp_path, "book.txt", TEXTS[kind].encode())
    assert dataset.names == ["text"] and dataset["text"].is_prose and not dataset.warnings
    assert whole(dataset) == TEXTS[kind]
    rows = dataset["text"].texts(dataset.rows())
    assert all(400 <= len(row) <= 1600 and not row.startswith("\n") for row in rows[1:]) and len(rows) > 1


def test_a_file_with_no_ending_may_be_prose(tmp_path):
    assert whole(read(tmp_path, "book", STORY.encode())) == STORY


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1251"])
def test_other_encodings(tmp_path, encoding):
    text = "Жил-был серенький козлик, и бабушка козлика очень любила.\n Любила!\n\n" * 20
    assert whole(read(tmp_path, "book.txt", text.encode(encoding))) == text


def test_passages_do_not_depend_on_how_the_file_is_read():
    assert list(passages(STORY[n : n + 700] for n in range(0, len(STORY), 700))) == list(passages([STORY]))


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_stays_one_unless_told(tmp_path, kind):
    content = TABLES[kind].encode()
    assert not read(tmp_path, "rows.txt", content).columns[0].is_prose
    assert whole(read(tmp_path, "rows.txt", content, prose=True)) == TABLES[kind]


@pytest.mark.parametrize(
    "options", [{"prose": False, "header_row": 0}, {"separator": "none", "header_row": 0}]
)
def test_lines_can_be_rows(tmp_path, options):
    lines = b"the cat sat on the mat\nand a dog did not like that\nso it left the house\n"
    assert len(read(tmp_path, "lines.txt", lines)) == 1
    assert len(read(tmp_path, "lines.txt", lines, **options)) == 3


def test_a_zip_is_read_in_order_without_its_paperwork(tmp_path):
    files = {"10.md": "# Ten\n", "2.txt": STORY, "The Train.txt": story(900, 1), "LICENSE.txt": "Free."}
    dataset = read(tmp_path, "books.zip", zipped(files))
    assert whole(dataset) == STORY + files["10.md"] + files["The Train.txt"] and not dataset.splits
    assert dataset.place_of(1) == f"line {dataset['text'].texts([0])[0].count(chr(10)) + 1} of `2.txt`"
    assert "LICENSE.txt" in dataset.warnings[0]


def test_names_make_splits(tmp_path):
    dataset = read(tmp_path, "books.zip", zipped({"test.txt": story(900, 1), "train.txt": STORY}))
    assert (whole(dataset, "train"), whole(dataset, "test")) == (STORY, story(900, 1))


def test_notes_beside_a_table_are_not_its_data(tmp_path):
    assert read(tmp_path, "a.zip", zipped({"a.csv": "x,y\n1,2\n", "notes.md": STORY})).names == ["x", "y"]


def test_transcripts_beside_sounds_are_not_the_data(tmp_path):
    soundfile.write(clip := io.BytesIO(), [0.0, 0.5] * 400, 8000, format="WAV")
    files = {"yes/1.wav": clip.getvalue(), "no/2.wav": clip.getvalue(), "yes/1.txt": STORY}
    assert read(tmp_path, "a.zip", zipped(files)).names == ["audio", "label"]


@pytest.mark.parametrize(("content", "cause"), [(b"", "no text"), (bytes(range(32)) * 9, "not plain text")])
def test_what_is_no_text_is_refused(tmp_path, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(tmp_path, "book.md", content)


def test_it_is_previewed_stored_and_read_again(tmp_path):
    book = upload(tmp_path, "book.txt", STORY.encode())
    shown = preview([book], ImportOptions(), tmp_path, whole=True)
    assert shown["reading"]["format"] == "prose" and "".join(row["text"] for row in shown["rows"]) == STORY

    def built(name, source):
        (scratch := tmp_path / f"{name}-scratch").mkdir()
        build_dataset(source, tmp_path / name, scratch, no_progress)
        return Dataset.load(tmp_path / name)

    assert built("first", Uploaded([book], ImportOptions()))["text"].is_prose
    lines = built("lines", Retyped(tmp_path / "first", ImportOptions(separator="none", header_row=0)))
    assert len(lines) == len([line for line in STORY.splitlines() if line])
    assert whole(built("again", Retyped(tmp_path / "lines", ImportOptions(prose=True)))) == STORY
