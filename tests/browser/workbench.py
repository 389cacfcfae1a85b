"""The page as a person uses it: by what things are called, with the mouse and the keyboard."""

import re
import time
from contextlib import contextmanager

from playwright.sync_api import expect

# Only a failing test waits this long. It leaves a busy machine time to start a worker and compile.
PATIENCE_MS = 60_000
KEYS_TYPED = 4
REPORT_BREACHES = """addEventListener("securitypolicyviolation", (breach) =>
    console.error(`Refused by ${breach.effectiveDirective}: ${breach.blockedURI} in ${breach.sourceFile}`))"""


def was_just_removed(address, requests):
    """A request may be on its way while the page deletes what it is about, or stops a run, whose worker then
    saves once more and so replaces a checkpoint."""
    for method, asked in requests:
        if method == "DELETE" and f"{address.partition('?')[0]}/".startswith(f"{asked.partition('?')[0]}/"):
            return True
        if asked.endswith(("/pause", "/cancel")) and re.search(r"/api/checkpoints/\d+/unlabelled$", address):
            return True
    return False


@contextmanager
def watched(browser, url):
    """A fresh browser profile. Leaving it fails on a console error, a breach of the content security policy
    or a request to another host."""
    context = browser.new_context(
        viewport={"width": 1280, "height": 720},
        reduced_motion="reduce",
        permissions=["clipboard-read", "clipboard-write"],
    )
    context.set_default_timeout(PATIENCE_MS)
    errors, requests = [], []

    def note(message):
        address = message.location["url"]
        if message.type == "error" and not ("of 404" in message.text and was_just_removed(address, requests)):
            errors.append(f"{message.text} {address}")

    context.on("console", note)
    context.on("request", lambda request: requests.append((request.method, request.url)))
    context.on("weberror", lambda failure: errors.append(str(failure.error)))
    context.add_init_script(REPORT_BREACHES)
    bench = Workbench(context.new_page(), url)
    with context:
        yield bench
    # Chromium itself logs each refused request, so a test names those that it provokes.
    refusals = [rf"^Failed to load resource: .*{cause}" for cause in bench.expected_refusals]
    errors = [error for error in errors if not any(re.search(refusal, error) for refusal in refusals)]
    assert not errors, errors
    addresses = (address for _, address in requests)
    foreign = [each for each in addresses if not each.removeprefix("blob:").startswith((f"{url}/", "data:"))]
    assert not foreign, foreign


class Workbench:
    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.expected_refusals = []

    def open(self, address="/"):
        self.page.goto(f"{self.url}/#{address}")

    def open_model(self, api, graph):
        """Gives the model's address in the API."""
        address = f"/models/{api.model(graph)['id']}"
        self.open(address)
        return address

    def hold(self, address):
        """Stops the next request to an address. Gives a function that waits for it, and gives its route."""
        held = []
        self.page.route(address, lambda route: held.append(route), times=1)

        def wait():
            deadline = time.monotonic() + PATIENCE_MS / 1000
            while not held:
                assert time.monotonic() < deadline, f"No request went to {address}"
                self.page.wait_for_timeout(50)
            return held[0]

        return wait

    def model_id(self):
        expect(self.page).to_have_url(re.compile("#/models/"))
        return int(re.search(r"#/models/(\d+)", self.page.url)[1])

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def unfold(self, title):
        self.page.locator(".form-sections").get_by_role("button", name=re.compile(f"^{title}")).click()

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def tab(self, name):
        return self.page.get_by_role("tab", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).and_(self.page.locator("input"))

    def status(self, name):
        return self.page.get_by_role("status", name=name)

    def layer(self, name):
        return self.page.get_by_label(f"Layer {name}", exact=True)

    def shape(self, name):
        return self.layer(name).locator(".layer-shape")

    def problem(self, name):
        return self.layer(name).get_by_role("note")

    def totals(self):
        return self.page.locator(".totals")

    def wire(self, source, target):
        return self.page.get_by_label(f"Link from {source} to {target}", exact=True)

    def type(self, label, text):
        self.field(label).click()
        self.page.keyboard.press("ControlOrMeta+A")
        # A few keys show that a field takes typing, and each further one would cost a render.
        line = text.removesuffix("\n")
        self.page.keyboard.type(line[:KEYS_TYPED])
        if rest := line[KEYS_TYPED:]:
            self.page.keyboard.insert_text(rest)
        if line != text:
            self.page.keyboard.press("Enter")

    def select(self, label, option):
        self.field(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def choose_files(self, opener, files):
        with self.page.expect_file_chooser() as chooser:
            opener.click()
        chooser.value.set_files(files)

    def drop_files(self, place, *paths):
        """Drags files in from outside the browser, as the desktop does."""
        place.scroll_into_view_if_needed()
        box = place.bounding_box()
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "data": data}
        desktop = self.page.context.new_cdp_session(self.page)
        for step in ("dragEnter", "dragOver", "drop"):
            desktop.send("Input.dispatchDragEvent", {"type": step, **at})

    def text(self, words):
        return self.page.get_by_text(words)

    def region(self, name):
        return self.page.get_by_role("region", name=name)

    def chart(self, name):
        return self.page.get_by_role("figure", name=name)

    def train(self):
        self.button("Start training").click()
        expect(self.status("Run status")).to_have_text("Succeeded")

    def best(self):
        return self.page.get_by_role("article").filter(has_text="Best")

    def copy_as(self, language, within, label="The same from a terminal"):
        opener = within.get_by_role("button", name="Copy as curl or Python")
        opener.click()
        self.page.get_by_role("radiogroup", name="Language").get_by_text(language).click()
        command = self.page.get_by_role("group", name=label)
        command.get_by_role("button", name="Copy").click()
        expect(command).to_contain_text("Copied")
        opener.click()
        expect(command).to_be_hidden()
        return self.page.evaluate("navigator.clipboard.readText()")

    def drop_layer(self, kind, row):
        """Drags a layer from the palette to a row of the canvas."""
        canvas = self.page.get_by_label("Canvas", exact=True)
        self.button(kind).drag_to(canvas, target_position={"x": 280, "y": 90 + 84 * row})

    def add_layer(self, kind):
        self.type("Search layers", f"{kind}\n")
        expect(self.page.get_by_role("heading", name=kind, exact=True)).to_be_visible()

    def connect(self, source, target, output=0, slot=0):
        start, end = self.layer(source).locator(".source"), self.layer(target).locator(".target")
        start.nth(output).drag_to(end.nth(slot), steps=4)
        expect(self.wire(source, target)).to_be_attached()

    def click_wire(self, source, target):
        # A straight line has no area, so Playwright would not call it visible.
        box = self.wire(source, target).bounding_box()
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def wait_until_saved(self):
        expect(self.status("Save status")).to_have_text("Saved")

    def name_the_best(self, name):
        self.best().get_by_role("button", name="Name", exact=True).click()
        self.type("Checkpoint name", name)
        self.button("Save").click()
        return self.page.get_by_role("article", name=name)

    def download(self, checkpoint, extension, folder):
        checkpoint.get_by_role("button", name="Download").click()
        with self.page.expect_download() as download:
            self.page.get_by_role("menuitem", name=extension).click()
        path = folder / download.value.suggested_filename
        download.value.save_as(path)
        return path
