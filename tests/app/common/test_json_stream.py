import json

import numpy as np

from app.common.json_stream import json_chunks


def test_arrays_and_batches_read_as_the_lists_that_they_stand_for():
    wide, tall = (
        np.arange(3 * 70_000, dtype=np.float32).reshape(3, 1, -1) / 7,
        np.arange(140_000).reshape(-1, 2),
    )
    batches = [[{"a": 'é"\n'}], [], np.ones((2, 1)), [None, float("nan")]]
    chunks = list(json_chunks({"wide": wide, '"': {"tall": tall}, "joined": iter(batches), "none": iter([])}))
    assert len(chunks) > 2
    assert json.loads(b"".join(chunks)) == {
        "wide": wide.tolist(),
        '"': {"tall": tall.tolist()},
        "joined": [{"a": 'é"\n'}, [1], [1], None, None],
        "none": [],
    }
