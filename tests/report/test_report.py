import csv
import shutil
from dataclasses import replace

import pytest

import pointnudge as pn
from pointnudge.report.export import export
from tests.toys import Extent, extent_data

MARKUP = "</script><img src=x onerror=document.title='ran'>$\\frac{$"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    data = replace(extent_data(6, 40), classes=(MARKUP, "y", "z"), names=(MARKUP,) * 6)
    surrogate = pn.Victim(Extent(), name=MARKUP)
    return pn.audit(pn.Victim(Extent(), name="=1+1|_&"), data, out=folder, name=MARKUP, surrogate=surrogate), folder


def test_the_page_works_offline_in_a_browser_and_names_stay_text(audited):
    if not (browser_path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    results, folder = audited
    errors, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path, args=["--enable-unsafe-swiftshader"])
        page = browser.new_page(offline=True)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector("#after canvas")
        assert page.title() == page.inner_text("h1") == results.title and page.locator("img").count() == 1
        assert page.evaluate("document.querySelector('figure img').naturalWidth") > 400
        assert page.inner_text("#before-caption") == MARKUP
        assert page.evaluate("document.getElementById('after').data[1].x.length") == 1  # the moved point

        eye = "document.getElementById('before').layout.scene.camera.eye.x"
        start = page.evaluate(eye)
        page.locator("#after").scroll_into_view_if_needed()
        box = page.locator("#after").bounding_box()
        page.mouse.move(box["x"] + 100, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 250, box["y"] + 120, steps=4)
        page.mouse.up()
        page.wait_for_function(f"{eye} !== {start}")  # turning one cloud turns the other

        page.select_option("#choice", index=1)
        assert page.inner_text("#before-caption") == "y"
        browser.close()
    assert not errors and all(url.startswith(("file:", "data:", "blob:")) for url in requests)


def test_exports_keep_text_as_text(audited, tmp_path):
    results, _ = audited
    for suffix in ("csv", "md", "tex"):
        export(results, tmp_path / f"table.{suffix}")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["source"] == "'=1+1|_&" and [float(r["accuracy"]) for r in rows] == [
        r["accuracy"] for r in results.table()
    ]
    assert r"=1+1\|\_\&" in (tmp_path / "table.md").read_text(encoding="utf-8")
    assert r"=1+1\textbar{}\_\&" in (tmp_path / "table.tex").read_text(encoding="utf-8")
