"""The HTML page in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import reviewed

from agenttest.render.html import write_html
from agenttest.report.runs import read_run

pytestmark = pytest.mark.slow
SHOWN = ".case:not([hidden])"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def built(browser, tmp_path_factory):
    return reviewed.build(tmp_path_factory.getbasetemp() / "reviewed")


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, built):
    tab.goto((built.root / "page.html").as_uri())
    return tab


def names(page):
    return page.locator(f"{SHOWN} > summary .name").all_text_contents()


def test_it_loads_alone_without_errors_and_agent_text_is_text(page):
    heard = []
    page.on("request", lambda request: heard.append(request.url))
    page.on("console", lambda message: heard.append(message.text))
    page.on("pageerror", heard.append)
    page.reload()
    assert heard == [page.url]
    assert page.title().startswith("2 of 9 cases failed")
    expect(page.locator(".output").first).to_contain_text(reviewed.WILD + r"\x00\x1b[31m")
    assert page.locator("img").count() == 0


def test_the_policy_forbids_the_network_and_other_scripts(page, upstream):
    fetched = page.evaluate("url => fetch(url, {mode: 'no-cors'}).then(() => true, () => false)", upstream.url)
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert (fetched, upstream.connections, page.evaluate("window.ran")) == (False, 0, None)


def test_filters_and_search(page):
    page.select_option("#status", "failed")
    assert names(page) == ["demo/<b>wild", "old/missed"]
    page.select_option("#suite", label="old")
    assert names(page) == ["old/missed"]
    page.keyboard.press("Escape")
    page.fill("#search", "SAVED a.sql")
    assert names(page) == ["demo/edits"]
    page.fill("#search", "no-such-text")
    expect(page.locator("#shown")).to_have_text("0 of 9 shown")


def test_the_keyboard_is_enough(page):
    page.keyboard.type("/pair/both")
    for key in ("Enter", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    assert [item.get_attribute("open") for item in page.locator(SHOWN).all()] == ["", None]


def test_a_cell_of_the_grid_opens_its_case_even_if_filtered_out(page):
    assert page.locator("#grid thead th").all_text_contents() == ["case", "mock", "other"]
    page.select_option("#status", "failed")
    page.locator("#grid a").last.click()
    expect(page.locator(".case[open] > summary:focus")).to_contain_text("other")


def test_light_and_dark_with_coloured_diffs(page):
    def colour(selector):
        return page.locator(selector).first.evaluate("node => getComputedStyle(node).backgroundColor")

    light = colour("body")
    assert len({colour(".diff .add"), colour(".diff .del"), colour(".diff .hunk")}) == 3
    page.emulate_media(color_scheme="dark")
    assert colour("body") != light
    page.click("#theme")
    assert colour("body") == light
    page.emulate_media(color_scheme="light")


def test_a_thousand_noisy_cases_stay_bounded_and_searchable(tab, built, tmp_path):
    run = read_run(built.root / "run")
    noisy = run.receipts(["edits"])[0] | {"output": "x" * 60_000}
    run.report["cases"] = run.report["planned"] = [noisy | {"name": f"copy_{n}_"} for n in range(1000)]
    write_html(run, tmp_path / "big.html")
    assert (tmp_path / "big.html").stat().st_size < 10_000_000
    tab.goto((tmp_path / "big.html").as_uri())
    expect(tab.locator("#shown")).to_have_text("1000 of 1000 shown")
    tab.fill("#search", "copy_777_")
    assert names(tab) == ["demo/copy_777_"]
