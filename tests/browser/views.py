"""Every view of the page, on a server whose names are all awkward."""

from playwright.sync_api import expect

from tests.browser import made_data
from tests.support.data import chain, layer, noisy_model

AWKWARD = '<img src=x onerror=alert(1)> "it\'s" <script>苔'
CONVOLUTION = chain(
    layer("image", "Input"),
    layer("conv", "Conv2d", out_channels=8, kernel_size=3),
    layer("pool", "GlobalAvgPool"),
    layer("head", "Linear", out_features="$outputs"),
)
EMPTY_VIEWS = ["/", "/datasets", "/runs", "/searches", "/checkpoints", "/nodes", "/nowhere"]


def furnish(api):
    """Gives the address of each view. The ids are those of a new server."""
    plants = api.dataset(("plants.csv", made_data.plants((AWKWARD, "moss", "reed"))), name=AWKWARD)
    swatches = api.dataset(("swatches.zip", made_data.swatches(10)))
    model, data = api.model(noisy_model(), AWKWARD), {"exclude": ["id"]}
    first = api.train(model, plants, "kind", data, epochs=8, optimizer={"type": "Adam", "lr": 0.01})
    api.patch(f"/checkpoints/{first['best_checkpoint_id']}", {"name": AWKWARD})
    api.patch("/models/1/layers/relu", {"type": "Tanh"})
    api.finish(api.submit(model, plants, "price", data, optimizer={"type": "SGD", "lr": 1e9}), "failed")
    images = api.train(api.model(CONVOLUTION), swatches, "label", epochs=2)
    named, filtered = (
        f"/checkpoints/{first['best_checkpoint_id']}",
        f"/checkpoints/{images['best_checkpoint_id']}",
    )
    api.evaluated(api.queue_evaluation(images["best_checkpoint_id"], swatches))
    tabs = {
        "/models/1": ["/data", "/runs/1", "/checkpoints"],
        "/datasets/1": ["?target=kind", "/rows?target=kind", "/import"],
        "/datasets/2": ["/gallery"],
        "/runs/1": ["", "/health", "/time", "/settings", "/log"],
        "/runs/2": [""],
        "/compare/1,2": ["", "/network"],
        named: ["", "/file", "/evaluate"],
        filtered: ["", "/tensors"],
        "/evaluations": ["", "/1?show=all"],
    }
    return [*EMPTY_VIEWS[:-1], *(base + tab for base, each in tabs.items() for tab in each)]


def visit(bench, address):
    """Opens a view, and waits until nothing in it is loading."""
    bench.open(address)
    bench.page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    expect(bench.page.locator("main")).to_be_visible()
    expect(
        bench.page.locator(".mantine-Loader-root, .mantine-Progress-section[data-animated]")
    ).to_have_count(0)
