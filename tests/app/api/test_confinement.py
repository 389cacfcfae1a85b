"""Nothing that a caller sends is taken for a path, an address, SQL or a header.

Each request points at the test's own bait: a folder beside the data folder, and a listener on loopback.
"""

import io
import select
import socket
import stat
import zipfile
from types import SimpleNamespace
from urllib.parse import quote, unquote

import duckdb
import numpy as np
import pytest
from onnx import TensorProto

from app.data.importing import preview
from app.data.tables import TableOptions
from app.data.uploads import Upload
from tests.app.data.tables.saving import as_xlsx
from tests.engine.formats.onnx_support import written
from tests.support.data import chain, layer
from tests.support.images import png, zipped

SECRET = "the bait was read"
TABLE = b"a,b\n1,x\n2,y\n3,x\n4,y\n"
SQL = """x"', 1); DROP TABLE models; -- $file ? %_\\"""
FLAT = chain(layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs"))


@pytest.fixture
def bait(server, tmp_path_factory):
    """`names(file)` are all the ways to point at it. At the end, nothing there has been written or called."""
    folder = tmp_path_factory.mktemp("bait")
    (folder / "secret.csv").write_text(f"a,b\n1,{SECRET}\n")
    (folder / "secret.png").write_bytes(png(7))
    (folder / "secret.bin").write_bytes(np.ones(4, np.float32).tobytes())
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def names(file):
            climbing = "../" * (len(server.data_dir.parts) + 4) + "/".join((folder / file).parts[1:])
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/{file}"
            return [
                str(folder / file),
                climbing,
                climbing.replace("/", "\\"),
                (folder / file).as_uri(),
                address,
            ]

        yield SimpleNamespace(names=names)
        assert not select.select([listener], [], [], 0)[0]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def rows_of(api, dataset):
    return api.get(f"/datasets/{dataset['id']}/rows")["items"]


def previewed(name, content, folder):
    """In this process, by the code that an import runs."""
    (folder / "upload").write_bytes(content)
    return str(preview([Upload(name, folder / "upload")], TableOptions(), folder, whole=True))


def test_the_names_of_uploads_are_never_written_to(api, bait):
    names = [bait.names(f"new-{way}.png")[way] for way in range(5)]
    assert api.dataset(*((name, png(0)) for name in names))["rows"] == 5


def test_a_zip_s_members_are_neither_written_to_their_names_nor_followed(bait, tmp_path):
    for name in bait.names("secret.csv"):
        assert "'b': 'y'" in previewed(*zipped({name: TABLE}), tmp_path)
    link, file = zipfile.ZipInfo("table.csv"), io.BytesIO()
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(link, bait.names("secret.csv")[0])
    assert "`table.csv` has a header" in previewed("link.zip", file.getvalue(), tmp_path)


def test_a_table_names_only_the_images_that_came_with_it(api, bait):
    cells = ["own.png", "other.png", *bait.names("secret.png")]
    table = "image,y\n" + "".join(f"{cell},{number % 2}\n" for number, cell in enumerate(cells))
    file = zipped({"table.csv": table, "own.png": png(0), "other.png": png(1)})
    dataset = api.dataset(file, types='{"image": "image"}', skip_broken="true")
    assert dataset["rows"] == 2

    ref = api.train(api.model(FLAT), dataset, "y", {"validation": 0}, epochs=1)["last_checkpoint_id"]
    for name in bait.names("secret.png"):
        for cell in (name, {"path": name}, {"url": name}, {"base64": name}):
            assert "rows[0]" in api.refusal(
                "POST", f"/checkpoints/{ref}/predict", {"rows": [{"image": cell}]}
            )


def test_a_workbook_s_entities_are_not_fetched(bait, tmp_path):
    with zipfile.ZipFile(io.BytesIO(as_xlsx([["a", "b"], [1, "PLACE"]]))) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    for name in bait.names("secret.csv")[3:]:
        doctype = f'<!DOCTYPE x [<!ENTITY bait SYSTEM "{name}">]>'
        changed = {
            part: doctype + text.replace("PLACE", "&bait;") if "PLACE" in text or "workbook" in part else text
            for part, text in parts.items()
        }
        assert SECRET not in previewed(*zipped(changed, "t.xlsx"), tmp_path)


@pytest.mark.full
def test_onnx_external_data_is_found_only_among_the_uploads(api, bait):
    tensor = TensorProto(name="w", dims=[4], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=bait.names("secret.bin")[1])
    model = written("(float[N,4] x) => (float[N,4] y)", "y = Add(x, w)")
    model.graph.initializer.append(tensor)
    file = ("m.onnx", model.SerializeToString())
    for files in ([file], [file, ("other.bin", bytes(16))]):
        assert "did not come" in api.refusal(
            "POST", "/models/import", files=[("file", each) for each in files]
        )


def test_a_name_in_a_route_is_only_looked_up(api, bait, pet_job):
    ref = pet_job["last_checkpoint_id"]
    for name in bait.names("secret.csv"):
        escaped = quote(name, safe="")
        for method, path in (
            ("POST", f"/datasets/samples/{escaped}"),
            ("POST", f"/backbones/{escaped}/fetch"),
            ("GET", f"/checkpoints/{escaped}/download"),
            ("GET", f"/checkpoints/{ref}/parameters/{escaped}"),
        ):
            assert SECRET not in api.refusal(method, path, status=404)
        body = {"model_id": pet_job["model_id"], "data": pet_job["data"], "init_from": {"checkpoint": name}}
        api.refusal("POST", "/jobs", body, 404)


def test_names_stay_text_in_sqlite(api):
    model = api.model(
        chain(layer("x", "Input", shape=[1]), layer("fc", "Linear", out_features=1, bias=False)), SQL
    )
    named = api.checkpoint(model, {"fc.weight": np.ones((1, 1), np.float32)}, name=SQL)
    assert api.get(f"/models/{model['id']}")["name"] == SQL
    assert api.get(f"/checkpoints/{quote(SQL)}") == named
    assert api.get("/checkpoints", search=SQL)["items"] == [named]
    for pattern in ("' OR '1'='1", "DROP%models", "DROP_TABLE"):
        assert api.get("/checkpoints", search=pattern)["total"] == 0


@pytest.mark.full
def test_names_stay_text_in_duckdb_and_in_headers(api, linear, tmp_path):
    """Parquet is read and written in SQL, with the names of its columns and of the classes."""
    quoted = [f'''"{name.replace('"', '""')}"''' for name in (SQL, f"{SQL} y")]
    with duckdb.connect() as database:
        database.execute(
            f"COPY (SELECT range / 2 AS {quoted[0]}, $a || range % 2 AS {quoted[1]} FROM range(8)) TO $out",
            {"a": SQL, "out": str(tmp_path / "t.parquet")},
        )
    content = (tmp_path / "t.parquet").read_bytes()
    dataset = api.dataset(("t.parquet", content))
    assert rows_of(api, dataset)[1] == {SQL: 0.5, f"{SQL} y": f"{SQL}1"}
    ref = api.train(linear, dataset, f"{SQL} y", epochs=1)["last_checkpoint_id"]

    # By hand, since a client would escape the name.
    part = b'Content-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
    name = b'; filename="a\x0bSet-Cookie: b=c; \\"\xe8\x8b\x94.parquet"'
    fields = [part % (b"download", b"", b"true"), part % (b"file", name, content)]
    reply = api.http.post(
        f"/checkpoints/{ref}/predict",
        content=b"--edge\r\n".join([b"", *fields]) + b"--edge--\r\n",
        headers={"Content-Type": "multipart/form-data; boundary=edge"},
    )
    assert reply.status_code == 200, reply.text
    assert "Set-Cookie" not in reply.headers
    sent = reply.headers["Content-Disposition"].removeprefix("attachment; filename*=utf-8''")
    assert sent == quote(unquote(sent), safe="")
    assert unquote(sent) == 'a\x0bSet-Cookie: b=c; "苔-predictions.parquet'
    (tmp_path / "back.parquet").write_bytes(reply.content)
    with duckdb.connect() as database:
        back = database.read_parquet(str(tmp_path / "back.parquet"))
        assert (back.columns[:3], len(back)) == ([SQL, f"{SQL} y", f"predicted {SQL} y"], 8)
