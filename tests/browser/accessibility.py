"""What axe-core finds serious in the page as it stands, light and dark."""

from playwright.sync_api import expect

from tests.support.server import ROOT

AXE = ROOT / "static" / "node_modules" / "axe-core" / "axe.min.js"
# A rule's impact is fixed, so the lesser rules need not run. Nor need the view under a dialog be read again.
FIND_VIOLATIONS = """async ([within, options]) => {
    await Promise.allSettled(document.getAnimations().map((each) => each.finished));
    const lesser = axe._audit.rules.filter(({ impact }) => impact === "minor" || impact === "moderate");
    const rules = Object.fromEntries(lesser.map(({ id }) => [id, { enabled: false }]));
    const context = document.querySelector("[aria-modal=true]") ?? within ?? document;
    const { violations } = await axe.run(context, {
        ...options, rules, resultTypes: ["violations"], selectors: false, preload: false,
    });
    return violations
        .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}"""
# The palette is most of the editor's text, and the same in all its views.
BESIDE_THE_PALETTE = ".stage, .side-panel"
SCHEME = "data-mantine-color-scheme"


def violations(bench, within=None):
    """`within` selects what is new since an earlier look. The page is left in the other scheme."""
    root, found = bench.page.locator("html"), []
    schemes = ("light", "dark") if root.get_attribute(SCHEME) == "light" else ("dark", "light")
    # Only the colours differ between the two.
    for scheme, options in zip(
        schemes, ({}, {"runOnly": ["color-contrast", "link-in-text-block"]}), strict=True
    ):
        bench.page.emulate_media(color_scheme=scheme)
        expect(root).to_have_attribute(SCHEME, scheme)
        faults = bench.page.evaluate(FIND_VIOLATIONS, [within, options])
        found += [f"{bench.page.url}, {scheme}: {each}" for each in faults]
    return found
