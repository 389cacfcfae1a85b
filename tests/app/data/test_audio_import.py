"""Sound files become the column type `audio`, from class folders or named by a table."""

import io

import numpy as np
import pytest
import soundfile
from PIL import Image
from scipy.signal import resample_poly

from app.data.audio import Clip
from app.data.browsing import thumbnail, write_playable
from app.data.dataset import Dataset
from app.data.findings import findings
from app.data.profile import load_profile, save_profile
from app.data.uploads import no_progress
from app.errors import Refusal
from tests.support.learning import image_file, zipped
from tests.support.sounds import call, call_folders, file_of, recording

FORMS = {
    "8-bit.wav": (11_025, 1, "WAV", "PCM_U8"),
    "24-bit.WAV": (96_000, 6, "WAV", "PCM_24"),
    "float.wav": (22_050, 2, "WAV", "FLOAT"),
    "phone.wav": (8000, 1, "WAV", "ULAW"),
    "lossless.flac": (44_100, 2, "FLAC", None),
    "vorbis.ogg": (16_000, 1, "OGG", None),
    "voice.opus": (48_000, 1, "OGG", "OPUS"),
    "song.mp3": (44_100, 2, "MP3", None),
    "misnamed.wav": (8000, 1, "FLAC", None),
}
COVER = image_file(Image.new("RGB", (4, 4)))


def test_every_format_is_read_kept_and_described(read, tmp_path):
    files = {
        f"{('a', 'b')[n % 2]}/{name}": file_of(np.tile(call("flat", rate)[:, None], channels), rate, *form)
        for n, (name, (rate, channels, *form)) in enumerate(FORMS.items())
    }
    read(zipped(files | {"cover.png": COVER})).save(tmp_path / "kept")
    dataset = Dataset.load(tmp_path / "kept")
    assert [(each.name, each.type) for each in dataset.columns] == [("audio", "audio"), ("label", "category")]
    column = dataset["audio"]
    for row, source in enumerate(column.sources):
        rate, channels, *_ = FORMS[source[2:]]
        assert column.content(row) == files[source]
        assert column.audio_info[row].tolist() == [round(rate / 4), rate, channels]
        heard = np.concatenate(list(Clip.at(column, row).mono(8000)))
        assert np.corrcoef(heard[:2000], call("flat"))[0, 1] > 0.99, source
    save_profile(dataset, tmp_path, no_progress)
    (profile,) = load_profile(dataset, tmp_path, ["audio"])["columns"]
    assert profile["max"] == pytest.approx(0.25, abs=1e-3)
    assert profile["channels"][0] == {"value": 1, "count": 5}
    assert {"value": 44_100, "count": 2} in profile["sample_rates"]


@pytest.mark.parametrize(("form", "source", "target"), [("MP3", 44_100, 16_000), ("FLAC", 8000, 22_050)])
def test_blocks_join_into_what_decoding_and_resampling_the_whole_gives(form, source, target):
    content = file_of(recording(20 if source < target else 7, {}, source, noise=0.1), source, form)
    blocks = list(Clip(io.BytesIO(content), "it").mono(target))
    assert len(blocks) > 2
    whole = resample_poly(soundfile.read(io.BytesIO(content))[0], target, source)
    np.testing.assert_allclose(np.concatenate(blocks), whole, atol=1e-5)


def test_split_folders_are_kept_and_a_clip_in_two_is_found(read):
    dataset = read(zipped(call_folders(3, "train/") | call_folders(2, "test/", first_seed=2)))
    assert dataset.splits == {"train": 9, "test": 6}
    assert any(
        "3 of the 6 test rows are also in the train" in x.message for x in findings(dataset, ["label"])
    )


@pytest.mark.parametrize("folder", ["audio/", "audio/fold{}/"])
def test_a_table_names_the_clips_wherever_they_lie(read, folder):
    rows = [(f"{n % 2 + 1}-100{n}-A.wav", n % 2 + 1, ("rise", "fall", "flat")[n % 3]) for n in range(6)]
    files = {f"set/{folder.format(fold)}{name}": file_of(call(kind)) for name, fold, kind in rows}
    table = "filename,fold,category\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows[::-1])
    others = {
        "set/meta/clips.csv": table,
        "set/meta/listeners.csv": "who,score\nme,1\n",
        "set/plot.png": COVER,
    }
    dataset = read(zipped(files | others))
    assert [(x.name, x.type) for x in dataset.columns] == [
        ("filename", "audio"),
        ("fold", "number"),
        ("category", "category"),
    ]
    for row, kind in enumerate(dataset["category"].texts(range(6))):
        assert dataset["filename"].content(row) == file_of(call(kind))


def test_a_stray_sound_does_not_spoil_a_set_of_images(read):
    dataset = read(zipped({"a/1.png": COVER, "b/1.png": COVER, "a/jingle.wav": file_of(call("flat"))}))
    assert dataset.names == ["image", "label"]
    assert dataset.warnings == ["Left out 1 other file: `a/jingle.wav`."]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not a WAV, FLAC, OGG or MP3 file"),
        (file_of(np.zeros(0)), "is empty"),
        (file_of(np.array([0, np.nan]), subtype="FLOAT"), "not numbers"),
        (file_of(recording(3, {}, noise=0.1), form="FLAC")[:20_000], "is a damaged sound file"),
        (2 * file_of(recording(4, {}, noise=0.1), form="MP3"), "does not give its whole length"),
        (2 * file_of(recording(8, {}, noise=0.1), form="OGG"), "several streams"),
        (file_of(np.zeros(720_000), 100, "FLAC"), "past the limit of 3,600 seconds"),
    ],
    ids=["no bytes", "no samples", "nan", "cut short", "two in one", "chained", "hours"],
)
def test_a_bad_file_is_named_and_can_be_left_out(read, content, cause):
    upload = zipped(call_folders(1) | {"rise/bad.wav": content})
    with pytest.raises(Refusal, match=f"`rise/bad.wav`.*{cause}.*`skip_broken`"):
        read(upload)
    dataset = read(upload, skip_broken=True)
    assert len(dataset) == 3
    assert "1 row with a broken sound" in dataset.warnings[0]


def test_a_stream_whose_header_has_no_length_is_measured_and_limited(read, monkeypatch):
    content = bytearray(file_of(recording(3, {}, noise=0.1), form="FLAC"))
    content[22:26] = bytes(4)
    assert read(("stream", bytes(content)))["audio"].audio_info.tolist() == [[24_000, 8000, 1]]
    monkeypatch.setenv("LAYERSMITH_MAX_AUDIO_SECONDS", "2")
    with pytest.raises(Refusal, match="past the limit of 2 seconds"):
        read(("stream", bytes(content)))


def test_silence_is_kept_and_named(read):
    dataset = read(zipped(call_folders(1) | {"quiet/room.wav": file_of(np.zeros(800))}))
    assert len(dataset) == 4
    assert dataset.warnings == ["`audio` has 1 file of only silence: `quiet/room.wav`."]


def test_a_clip_is_drawn_and_played(read, tmp_path):
    signal = recording(2, {1.5: call("flat")})
    dataset = read(("late.flac", file_of(signal, form="FLAC")))
    light = np.asarray(Image.open(io.BytesIO(thumbnail(dataset, None, 0, 100)[0])).convert("L"))
    assert light.shape == (64, 100)
    assert 75 <= light.max(axis=0).argmax() <= 88
    write_playable(dataset, None, 0, tmp_path / "played.wav")
    np.testing.assert_allclose(soundfile.read(tmp_path / "played.wav")[0], signal, atol=1e-4)


def test_notes_beside_the_clips_are_not_taken_for_prose(read):
    notes = "These calls were made up, and each one is a short glide from one pitch to another.\n\n" * 200
    assert read(zipped(call_folders(2) | {"about.md": notes})).names == ["audio", "label"]


def test_a_table_or_a_tie_picks_the_sounds_among_their_covers(read):
    sounds = call_folders(1)
    covers = {name.replace(".wav", ".png"): COVER for name in sounds}
    assert read(zipped(sounds | covers)).names == ["audio", "label"]
    for named, kind, more in ((sounds, "audio", {"logo.png": COVER}), (covers, "image", {})):
        table = "file,size\n" + "".join(f"{name},1\n" for name in named)
        assert read(zipped(sounds | covers | more | {"all.csv": table}))["file"].type == kind


@pytest.mark.parametrize("between", [bytes(300), b"ID3\3\0\0\0\0\0\2\0\0"], ids=["padding", "a second tag"])
def test_an_mp3_is_found_behind_its_tags(between):
    plain = file_of(call("rise"), form="MP3")
    tagged = b"ID3\3\0\0\0\0\1\2" + b"\xff" * 130 + between + plain
    clips = [Clip(io.BytesIO(each), "it") for each in (plain, tagged)]
    assert clips[0].checked() == clips[1].checked()
    np.testing.assert_array_equal(*(np.concatenate(list(each.mono(8000))) for each in clips))


def test_rows_that_mark_parts_of_a_recording_are_warned_of(read):
    files = {name: file_of(call("flat")) for name in ("a.wav", "b.wav")}
    parts, clips = (f"file,start_time,kind\na.wav,0,x\n{name},0.1,y\n" for name in files)
    assert "`start_time` cuts nothing" in read(zipped(files | {"t.csv": parts})).warnings[0]
    assert not read(zipped(files | {"t.csv": clips})).warnings
