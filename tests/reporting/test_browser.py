"""In a real browser, a page gives no error, asks for nothing, fits the screen, and shows the data's markup as text."""

import os
import shutil
from pathlib import Path

import pytest

from tests.release.command import output_of

from .support import PHOTO_MODEL, fit, linear, plants, write_masks, write_photos, write_reviews, write_rows

pytestmark = pytest.mark.slow
PHONE, DESKTOP = 360, 1280
# This is short enough for a chart to show whole. A file's name can have no slash, and on Windows no markup at all.
IN_A_FILE_NAME = "&amp;'" if os.name == "nt" else "\"'><img src=x class=z>"
MARKUP = "</text></svg></pre></title><img src=x class=z><script>alert(1)</script>{{ 7 * 7 }} $x^2$ &amp;"
INSPECTION = """() => ({
    foreign: document.querySelectorAll('script, .z, img:not([src^="data:"]), a:not([href^="#"])').length,
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    overflow: document.documentElement.scrollWidth - innerWidth,
})"""
CLEAN = {"foreign": 0, "broken": 0, "overflow": 0}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs Chromium on the PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-gpu"]
        )
        yield chromium
        chromium.close()


def visit(browser, path, obeys_policy):
    """Open a file, and return its tab with a list of all that happened beside showing it."""
    tab, address, events = browser.new_page(bypass_csp=not obeys_policy), Path(path).absolute().as_uri(), []
    tab.on("request", lambda request: request.url == address or events.append(f"request {request.url}"))
    tab.on("console", lambda message: events.append(f"console {message.text}"))
    tab.on("pageerror", lambda error: events.append(f"error {error}"))
    tab.on("dialog", lambda dialog: (events.append("dialog"), dialog.dismiss()))
    tab.set_default_timeout(300_000)  # other tests may load the machine
    tab.goto(address)
    return tab, events


def classes_of_photos():
    write_photos("photos", (f"a{IN_A_FILE_NAME}", "b"), stem=IN_A_FILE_NAME)
    fit(PHOTO_MODEL, "{train: photos, val: 0.5}", out=IN_A_FILE_NAME)
    return [IN_A_FILE_NAME], {"h1": IN_A_FILE_NAME, "svg text": f"a{IN_A_FILE_NAME}", "article footer": IN_A_FILE_NAME}


def classes_of_texts():
    write_reviews("reviews.csv", MARKUP)
    fit("{type: WordBag}", "{train: reviews.csv, val: 0.5, text: review, target: label}")
    return ["run"], {"blockquote": MARKUP}


def a_sweep_on_a_table():
    columns = plants(100)
    soils = [soil + MARKUP for soil in columns["soil"]]
    write_rows("plants.csv", {"<b class=z>$x^2$": soils, "height": columns["height"], MARKUP: columns["price"]})
    data = f"{{train: plants.csv, val: 0.3, target: '{MARKUP}', categorical: ['<b class=z>$x^2$']}}"
    fit(linear(1), data, "optimizer.lr=0.01,0.1", command="sweep")
    return ["run"], {
        "dd": "</text></svg></pre>",
        "pre": "</pre></title>",
        "svg text": "<b class=z>$x^2$",
    }


def masks():
    write_masks("masks")
    fit("[{type: Conv2d, out_channels: 2, kernel_size: 1}]", "{train: masks, val: 0.5}", "metrics=[]")
    return ["run"], {"figcaption": "predicted"}


@pytest.mark.parametrize("make", [classes_of_photos, classes_of_texts, a_sweep_on_a_table, masks])
def test_a_report(browser, make):
    runs, expected = make()
    output_of("report", *runs, "-o", "report.html")
    for obeys_policy, width in (True, DESKTOP), (False, PHONE):  # the page's policy must not be all that guards it
        tab, events = visit(browser, "report.html", obeys_policy)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.locator("summary").first.click()
        assert tab.evaluate(INSPECTION) == CLEAN and events == []
        for selector, text in expected.items():
            assert any(text in found for found in tab.locator(selector).all_text_contents()), selector
        tab.close()


def test_these_checks_notice_markup_and_the_policy_stops_it(browser):
    masks()
    output_of("report", "run")
    page = Path("run/report.html")
    page.write_text(page.read_text("utf-8").replace("</h1>", f"{MARKUP}</h1>"), "utf-8")
    tab, events = visit(browser, page, obeys_policy=False)
    assert tab.evaluate(INSPECTION)["foreign"] == 2 and "dialog" in events
    assert any(event.startswith("request") for event in events)
    tab, events = visit(browser, page, obeys_policy=True)
    assert "dialog" not in events and any("Content Security Policy" in event for event in events)
