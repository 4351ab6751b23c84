"""The page's lists and experiments, in Chromium."""

import json
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from stream_rec import Placements, Recommender
from tests.support.outcomes import batch_of, site_events
from tests.support.serving import MARKUP, serving

PLACEMENTS = {
    "cheap": {"where": "price < $most", "params": {"most": 10}, "k": 5},
    "home": {"control": "own", "variants": {"own": {"holdout": True, "share": 0.5}, "personal": {}}},
}
PICTURE = b'<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>'
SMALLEST_TEXT_AND_CONTRAST = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4))
    .reduce((sum, value, at) => sum + value * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("body *")].filter((node) => node.checkVisibility() &&
    (node.matches("input, select") || [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim())));
  const ratios = texts.map((node) => luminance(getComputedStyle(node).color) / luminance(behind(node)));
  return [
    Math.min(...texts.map((node) => parseFloat(getComputedStyle(node).fontSize))),
    Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio))),
  ];
}"""


class Pictures(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "image/svg+xml")
        self.end_headers()
        self.wfile.write(PICTURE)


@pytest.fixture(scope="module")
def pictures():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pictures) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def shop(pictures):
    model = Recommender()
    for number in range(40):
        attributes = {"price": number, "brand": ["acme", "o'neil"][number % 2], "image": f"{pictures}/{number}.svg"}
        model.describe(f"item-{number}", f"Kettle {number}" if number else f"<b>{MARKUP}</b>", attributes=attributes)
    model.apply(batch_of(site_events(4000, 0)))
    for user in ("ada", MARKUP):
        model.learn([user] * 2, ["item-0", "item-7"], types=["view", "purchase"])
    return model


@pytest.fixture
def page(browser, shop):
    """Afterwards, no script may have failed, and nothing may have been loaded from elsewhere."""
    with (
        serving(lambda: shop, placements=Placements(PLACEMENTS), token="sesame", personal_token="private") as server,
        browser.new_context(http_credentials={"username": "", "password": "sesame"}) as context,
    ):
        opened, urls, errors = context.new_page(), [], []
        opened.on("request", lambda request: urls.append(request.url))
        opened.on("pageerror", lambda error: errors.append(error))
        opened.goto(f"http://{server.address}/")
        expect(opened.locator("#items li")).to_have_count(20)
        yield opened
        assert not errors and all(url.startswith(f"http://{server.address}/") for url in urls)


def field(page, name):
    return page.locator(f"#trial [name='{name}']")


def unlock(page, token):
    page.get_by_label("Token for personal data").fill(token)
    page.get_by_role("button", name="Show", exact=True).click()


def test_a_users_events_stand_beside_their_list_once_the_token_is_given_and_all_stays_text(page, shop):
    field(page, "user").fill(MARKUP)
    expect(page.locator("#summary")).to_have_text(f"For user {MARKUP}, from the live model.")
    answer = shop.recommend(MARKUP, explain=True)
    expect(page.locator("#items a")).to_have_text(shop.titles([each.item for each in answer]))
    expect(page.locator("#items .reason")).to_have_text(["; ".join(map(str, each)) for each in answer.reasons])
    unlock(page, "sesame")
    expect(page.locator("#person-summary")).to_contain_text("wrong token")
    expect(page.locator("#events li")).to_have_count(0)
    unlock(page, "private")
    expect(page.locator("#events a")).to_have_text(["Kettle 7", f"<b>{MARKUP}</b>"])
    expect(page.locator("#events small")).to_contain_text(["Bought", "Viewed"])
    page.locator("#examples button").first.click()
    expect(page.locator("#summary")).to_contain_text(f"For user {shop.example_users()[0]},")
    assert page.locator("img, #lists b").count() == 0 and page.title() == "stream-rec"
    assert "private" not in page.url + page.content() + page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_an_item_is_found_by_its_title_and_reload_and_back_keep_the_query(page):
    field(page, "where").fill("price < 3")
    expect(page.locator("#items li")).to_have_count(3)
    page.get_by_label("Find an item by its title").fill("kettle 31")
    page.get_by_role("button", name="Kettle 31").click()
    expect(page.locator("#summary")).to_contain_text("item item-31")
    page.reload()
    expect(page.locator("#summary")).to_contain_text("item item-31")
    expect(field(page, "where")).to_have_value("price < 3")
    page.go_back()
    expect(page.locator("#summary")).to_contain_text("a new visitor")
    expect(field(page, "item")).to_have_value("")
    expect(page.locator("#items li")).to_have_count(3)


@pytest.mark.parametrize("name", ["where", "boost"])
def test_an_error_is_shown_at_its_place_and_takes_the_list_away(page, name):
    field(page, name).fill("price > 3 AND brend = 'acme'")
    expect(page.locator("#trial .error")).to_contain_text("brand")
    expect(field(page, name)).to_have_attribute("aria-invalid", "true")
    assert page.locator("#trial mark").evaluate("mark => mark.previousSibling.data") == "price > 3 AND "
    expect(page.locator("#items li")).to_have_count(0)


def test_a_changed_placement_can_be_copied_as_settings_and_as_a_curl_line(page, shop):
    field(page, "list").select_option("placement:cheap")
    expect(field(page, "where")).to_have_value("price < $most")
    expect(page.locator("#items li")).to_have_count(5)
    field(page, "$most").fill("30")
    field(page, "boost").fill("brand = 'o''neil' AND price > 20")
    field(page, "factor").fill("1e9")
    expect(page.locator("#items .reason")).to_contain_text(["price > 20"] * 5)
    expect(page.locator("#settings")).to_contain_text("1000000000")
    expect(page.locator("#age")).to_be_hidden()
    shown = page.locator("#items a").all_inner_texts()
    assert sorted(shown) == [f"Kettle {number}" for number in range(21, 30, 2)]

    copied = Placements(tomllib.loads(page.locator("#settings").text_content())["placements"])
    assert shop.titles([each.item for each in copied.answer(shop, "cheap", params={"most": 30})]) == shown
    line, environment = page.locator("#curl").text_content(), {"TOKEN": "sesame"}
    printed = subprocess.run(line, shell=True, env=environment, capture_output=True, check=True).stdout
    assert shop.titles([each["item"] for each in json.loads(printed)["items"]]) == shown


def test_a_variant_can_be_previewed(page):
    field(page, "list").select_option("placement:home")
    field(page, "variant").select_option("own")
    expect(page.locator("#summary")).to_contain_text("the site shows a list of its own")


def test_copied_settings_keep_what_splits_the_users(page):
    field(page, "list").select_option("placement:home")
    expect(page.locator("#settings")).to_contain_text('control = "own"')
    field(page, "variant").select_option("own")
    expect(page.locator("#settings")).to_have_text("[placements.home.variants.own] share = 0.5 holdout = true")


def test_a_report_that_is_slower_than_the_refresh_is_still_shown(page):
    held = []
    page.route("**/v1/report", lambda route: held.append(route))
    page.get_by_role("link", name="Experiments").click()
    for _ in range(2):
        page.wait_for_event("response", lambda response: response.url.endswith("status.json"))
    held[0].continue_()
    expect(page.locator("#report section").first).to_be_visible()


def test_the_report_is_shown_with_its_plots(page, shop):
    page.get_by_role("link", name="Experiments").click()
    (home,) = (each for each in shop.report().placements if each.experiment)
    card = page.locator("#report section", has_text="home: experiment")
    expect(card.locator(".verdict")).to_have_text(home.summary)
    expect(card.locator("tbody tr").first.locator("td")).to_have_text([f"{each.users:,}" for each in home.variants])
    assert card.locator("figure").count() == 6 and card.locator("polygon[points*=',']").count()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_on_a_phone_all_text_is_legible_and_nothing_sticks_out(page, theme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=theme)
    for view, content in (("Lists", "#items li"), ("Experiments", "#report figure"), ("Health", "#health figure")):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(content).first).to_be_visible()
        size, contrast = page.evaluate(SMALLEST_TEXT_AND_CONTRAST)
        assert size >= 11 and contrast >= 4.5 and page.evaluate("document.documentElement.scrollWidth") <= 360


def test_pictures_come_from_an_allowed_host_and_a_list_goes_stale_by_age_and_without_contact(browser, shop, pictures):
    with browser.new_page() as page:
        page.clock.install()
        with serving(lambda: shop, image_origins=[pictures]) as server:
            page.goto(f"http://{server.address}/")
            expect(page.locator("#items img").first).to_have_js_property("naturalWidth", 8)
            page.clock.fast_forward(31_000)
            expect(page.locator("#age")).to_be_visible()
            page.get_by_role("button", name="Ask again").click()
            expect(page.locator("#age")).to_be_hidden()
        expect(page.locator("#age")).to_contain_text("no contact")
        field(page, "user").fill("ada")
        expect(page.locator("#summary")).to_contain_text("stream-rec does not answer. It may have stopped")
        expect(page.locator("#items li")).to_have_count(0)
