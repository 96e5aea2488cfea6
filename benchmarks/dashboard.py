"""How long the page works on each thing a viewer does, with 500 routes of Geolife listed. Needs Chromium."""

import shutil
from statistics import median

from playwright.sync_api import sync_playwright

import trodden
from benchmarks.gps_data import unpacked
from benchmarks.measure import arguments, print_table

FRAME = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"
REPEATS = 20


def main():
    options = arguments(__doc__).parse_args()
    report = options.scratch / "dashboard.html"
    tracks = unpacked(options.data, options.scratch, "geolife")
    answer = trodden.mine("routes", tracks, resolution=10, min_support=2, top=500)
    answer.write(report)
    print(f"{len(answer)} routes of {sum(len(route['places']) for route in answer):,} places\n")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        print_table(["action", "median ms", "worst ms"], timings(page, report.as_uri()))


def timings(page, url):
    """CPU time of the page's main thread, in which it cannot answer the viewer."""
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy():
        return next(m["value"] for m in tools.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration")

    def milliseconds(action, turn):
        before = busy()
        action(turn)
        page.evaluate(FRAME)
        return 1000 * (busy() - before)

    page.goto(url)
    page.evaluate(FRAME)
    yield "open the file, once", 1000 * busy(), ""
    box, sort = page.locator(".map").bounding_box(), page.get_by_role("button", name="Median").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drag(turn):
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + (-1) ** turn * 150, y)
        page.mouse.up()

    def pick_next(turn):
        if not turn:
            page.focus(".patterns")
        page.keyboard.press("ArrowDown")

    actions = {
        "point at a row": lambda turn: page.mouse.move(200, 300 + turn % 8 * 55),
        "scroll the list": lambda turn: page.mouse.wheel(0, 400),
        "point at the map": lambda turn: page.mouse.move(x + 5 * turn, y),
        "drag the map and let go": drag,
        "pick the next route": pick_next,
        "sort": lambda turn: page.mouse.click(sort["x"] + 10, sort["y"] + 5),
    }
    for name, action in actions.items():
        times = [milliseconds(action, turn) for turn in range(REPEATS)]
        yield name, median(times), max(times)


if __name__ == "__main__":
    main()
