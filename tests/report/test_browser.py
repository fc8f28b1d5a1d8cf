"""The page in Chromium, without a network. The tests share one page, because starting WebGL is slow."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

from tests.report.runs import MARKUP, command, gallery_in

DESKTOP, PHONE = {"width": 1112, "height": 800}, {"width": 390, "height": 800}
# What each scene is really drawn with, not what it was last asked for.
CAMERAS = "['before', 'after'].map(id => document.getElementById(id)._fullLayout.scene._scene.getCamera().eye)"
TOO_WIDE = """[...document.querySelectorAll('table, td, th, #panes, .command, figure img')]
    .filter(each => each.getBoundingClientRect().right > innerWidth + 1).map(each => each.textContent)"""


@pytest.fixture(scope="module")
def context():
    if not (browser_path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path, args=["--enable-unsafe-swiftshader"])
        permissions = ["clipboard-read", "clipboard-write"]
        made = browser.new_context(offline=True, has_touch=True, viewport=DESKTOP, permissions=permissions)
        made.set_default_timeout(90_000)
        yield made
        browser.close()


@pytest.fixture(scope="module")
def opened(context, audited):
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request))
    page.goto((audited[1] / "report.html").as_uri())
    return page, faults


@pytest.fixture
def page(opened):
    page, faults = opened
    page.set_viewport_size(DESKTOP)
    page.emulate_media(media="screen", color_scheme="light")
    choose(page, "cloud=4")
    page.dispatch_event("#reset", "click")
    settle(page)
    yield page
    assert not faults


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    page.wait_for_selector("#panes[aria-busy=false]", state="attached")


def choose(page, state):
    page.evaluate("state => new Promise(done => { location.hash = state; setTimeout(done); })", state)
    settle(page)


def eye(page):
    """The position of the camera, which both scenes must share."""
    settle(page)
    before, after = (np.array([each[axis] for axis in "xyz"]) for each in page.evaluate(CAMERAS))
    assert np.allclose(before, after, atol=1e-4)
    return before


def traces(page, side="after"):
    found = page.evaluate(f"document.getElementById('{side}').data.map(t => [t.name, [t.x, t.y, t.z]])")
    return {name: np.array(xyz, dtype=float).T for name, xyz in found}


def listed(page):
    return [int(text.split()[0]) for text in page.locator("#list a").all_inner_texts()]


def middle(page, selector):
    page.evaluate(f"document.querySelector('{selector}').scrollIntoView({{block: 'center'}})")
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_first_screen_has_the_verdict_and_names_stay_text(page, audited):
    page.evaluate("scrollTo(0, 0)")
    for selector in (".headline", "#trust", "#weakest", "#advice"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] < DESKTOP["height"]
    assert page.text_content("h1") == audited[0].title and page.title() != "ran"
    assert page.inner_text("#before-caption") == MARKUP
    page.evaluate("document.querySelector('details').open = true")
    assert not page.evaluate(TOO_WIDE)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4


def test_filters_choose_clouds_and_their_attack(page):
    assert listed(page) == [*range(1, 12), 0]
    page.select_option("[name=threat]", "One point moves (one)")
    assert listed(page) == list(range(1, 10))
    page.select_option("[name=budget]", "up to medium")
    page.select_option("[name=label]", "z")
    assert listed(page) == [2, 5] and page.inner_text("#count").startswith("2 of 12")
    assert page.inner_text("#cloud-name").startswith("shape 2") and page.inner_text("#change").startswith(
        "1 point moved"
    )
    page.fill("[name=search]", "nothing")
    assert not listed(page) and page.is_hidden("#viewer")
    choose(page, "outcome=wrong+already")
    assert listed(page) == [0]


def test_back_restores_the_list_and_the_picture_together(page):
    drawn = traces(page, "before")["clean"]
    page.select_option("[name=label]", "z")
    page.click("#list li:nth-child(2) a")
    page.keyboard.press("ArrowDown")
    settle(page)
    assert page.inner_text("#cloud-name").startswith("shape 8")
    assert not np.array_equal(traces(page, "before")["clean"], drawn)
    page.go_back()
    page.go_back()
    settle(page)
    assert page.input_value("[name=label]") == "" and page.inner_text("#list [aria-current]").startswith("4 ·")
    assert np.array_equal(traces(page, "before")["clean"], drawn)


def test_moved_added_and_removed_points_differ_and_blend(page):
    choose(page, "cloud=4&threat=One+point+moves+(one)")
    (moved,), (origin, end, _) = traces(page)["moved"], traces(page)["paths"]
    assert np.array_equal(moved, end) and np.array_equal(origin, traces(page, "before")["origins"][0])
    page.fill("#blend", "0.5")
    settle(page)
    assert np.allclose(traces(page)["moved"], (origin + end) / 2)
    page.fill("#blend", "1")
    for threat, kind in (("Points+are+added+(extra)", "added"), ("Lose", "removed")):
        choose(page, f"threat={threat}")
        assert set(traces(page)) == {"stayed", kind} and kind in page.inner_text("#legend")


def test_mouse_and_keys_move_one_camera_and_the_wheel_scrolls_the_page(page):
    home, (x, y) = eye(page), middle(page, "#after")
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y + 20)
    page.mouse.up()
    turned = eye(page)
    assert not np.allclose(turned, home) and np.isclose(np.linalg.norm(turned), np.linalg.norm(home))
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    assert np.linalg.norm(zoomed := eye(page)) < 0.9 * np.linalg.norm(home)
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, -100)
    page.wait_for_function(f"scrollY < {top}")
    assert np.allclose(eye(page), zoomed)
    page.keyboard.press("ArrowLeft")
    assert not np.allclose(eye(page), zoomed)
    page.keyboard.press("0")
    assert np.allclose(eye(page), home)


def test_a_phone_shows_every_column_and_fingers_move_both_scenes(page):
    page.set_viewport_size(PHONE)
    page.evaluate("document.querySelector('details').open = true")
    home, (x, y) = eye(page), middle(page, "#panes")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390 and not page.evaluate(TOO_WIDE)
    session = page.context.new_cdp_session(page)

    def swipe(*steps):
        for kind, offsets in zip(("Start", "Move", "Move", "End"), (*steps, ()), strict=True):
            fingers = [{"x": x + offset, "y": y, "id": n} for n, offset in enumerate(offsets)]
            session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})

    swipe([-60], [-30], [10])
    assert not np.allclose(turned := eye(page), home)
    swipe([-20, 20], [-40, 40], [-60, 60])
    assert np.linalg.norm(eye(page)) < 0.7 * np.linalg.norm(turned)


def test_print_has_both_clouds_and_every_column(page):
    page.evaluate("document.querySelector('details').open = false; dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": 680, "height": 800})  # A4 within its margins
    assert page.is_visible("details table >> nth=0") and not page.evaluate(TOO_WIDE)
    for side in ("before", "after"):
        picture = np.array(Image.open(io.BytesIO(page.locator(f"#{side}-still").screenshot())).convert("L"))
        assert np.median(picture) == 255 and (picture[5:-5, 5:-5] < 200).sum() > 30


def test_the_theme_follows_the_system_and_the_button(page):
    background = "getComputedStyle(document.body).backgroundColor"
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"{background} === 'rgb(21, 23, 26)'")
    page.click("#theme")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_a_download_is_the_cloud_that_the_command_saves(page, audited, tmp_path):
    case = next(each for each in gallery_in(audited[1] / "report.html")["clouds"][4]["cases"] if each["shape"]["added"])
    choose(page, f"cloud=4&attack={case['attack']}")
    for suffix in ("npy", "ply"):
        with page.expect_download() as download:
            page.click(f"#save-{suffix}")
        download.value.save_as(tmp_path / f"page.{suffix}")
        _, _, _, *options, _, _ = page.inner_text("#save-command").split()
        command("show", audited[1], *options, "--out", tmp_path / f"command.{suffix}")
    assert np.array_equal(np.load(tmp_path / "page.npy"), np.load(tmp_path / "command.npy"))
    ours, theirs = (PlyData.read(tmp_path / f"{name}.ply")["vertex"] for name in ("page", "command"))
    assert all(np.allclose(ours[column], theirs[column], atol=1e-7) for column in ("x", "y", "z", "shift"))


def test_tables_sort_and_copy(page):
    section = page.locator("section.table", has_text="Classes that fail first")
    for sign in (-1, 1):
        section.get_by_role("button", name="Medium budget").click()
        values = section.locator("td:nth-child(4)").evaluate_all("cells => cells.map(c => Number(c.dataset.value))")
        assert values == sorted(values, key=lambda value: sign * value) and len(set(values)) > 1
    page.evaluate("document.querySelector('details').open = true")
    page.locator("details").get_by_role("button", name="Flip rate").click()
    names = [table.locator("tbody th").all_inner_texts() for table in page.locator("details table").all()]
    assert len(names) > 1 and names[0] == names[-1] and names[0][0] != "No attack"
    threats = page.locator("section.table").first
    threats.get_by_label("with intervals").uncheck()
    threats.get_by_role("button", name="LaTeX").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "\\toprule" in copied and "Brackets" not in copied
