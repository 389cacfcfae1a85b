"""What axe-core finds serious in the page as it stands, light and dark."""

from playwright.sync_api import expect

from tests.support.server import ROOT

AXE = ROOT / "static" / "node_modules" / "axe-core" / "axe.min.js"
FIND_VIOLATIONS = """async (options) => {
    await Promise.allSettled(document.getAnimations().map((each) => each.finished));
    const { violations } = await axe.run({ ...options, resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => impact === "serious" || impact === "critical")
        .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}"""


def violations(bench):
    found = []
    # Only the colours differ in the dark.
    for scheme, options in (("light", {}), ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]})):
        bench.page.emulate_media(color_scheme=scheme)
        expect(bench.page.locator("html")).to_have_attribute("data-mantine-color-scheme", scheme)
        faults = bench.page.evaluate(FIND_VIOLATIONS, options)
        found += [f"{bench.page.url}, {scheme}: {each}" for each in faults]
    return found
