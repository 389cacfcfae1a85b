"""What the editor's tests share: documents to open, and the stored result."""

from playwright.sync_api import expect


def layer(name, kind, inputs=None, **config):
    return {"name": name, "type": kind, "config": config} | ({} if inputs is None else {"inputs": inputs})


IMAGE = layer("x", "Input", shape=[3, 8, 8])
ROW = layer("x", "Input", shape=[10])
MLP = [
    ROW,
    layer("fc", "Linear", out_features=16),
    layer("act", "ReLU"),
    layer("head", "Linear", out_features=3),
]


def draw(bench, api, *layers):
    model = bench.open_model(api, {"format": 1, "layers": list(layers)})
    expect(bench.shape(layers[0]["name"])).not_to_have_text("?")
    return model


def saved(bench, api, model):
    bench.wait_until_saved()
    return {layer["name"]: layer for layer in api.get(model)["graph"]["layers"]}


def answer(bench, key, text):
    """Presses a key that asks for a choice or a name, and gives it."""
    bench.page.keyboard.press(key)
    expect(bench.page.get_by_role("dialog").locator("input")).to_be_focused()
    bench.page.keyboard.type(f"{text}\n")
    expect(bench.page.get_by_role("dialog")).to_be_hidden()


def save_file(bench, action, folder):
    bench.button("More actions").click()
    with bench.page.expect_download() as download:
        bench.page.get_by_role("menuitem", name=action).click()
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def grip(locator):
    """Where to take hold of something that may first need scrolling to."""
    locator.scroll_into_view_if_needed()
    return middle(locator)


def drag(bench, start, end):
    mouse = bench.page.mouse
    mouse.move(*start)
    mouse.down()
    mouse.move(*end, steps=4)
    mouse.move(*end)
    mouse.up()
