import pytest
from playwright.sync_api import expect

from stream_rec import Recommender
from stream_rec.http import server as server_module
from stream_rec.metrics import Metrics
from stream_rec.runtime.replica import Replica
from stream_rec.runtime.sidecar import Sidecar
from stream_rec.source import Tally
from tests.support.broker import eventually
from tests.support.service import get, local_settings, message, running
from tests.support.serving import serving


@pytest.fixture
def metrics(model):
    watched = Metrics()
    watched.watch_model(model.stats)
    watched.expect_snapshots(300)
    return watched


@pytest.fixture
def page(browser, model, metrics, monkeypatch):
    """Opened with the token. Afterwards, nothing may have gone wrong in it or been loaded from elsewhere."""
    monkeypatch.setattr(server_module, "STEP_SECONDS", 0.05)
    with (
        serving(lambda: model, metrics, token="sesame") as server,
        browser.new_context(http_credentials={"username": "", "password": "sesame"}) as context,
    ):
        opened, urls, errors = context.new_page(), [], []
        opened.on("request", lambda request: urls.append(request.url))
        opened.on("pageerror", lambda error: errors.append(error))
        opened.on("console", lambda message: message.type == "error" and errors.append(message.text))
        opened.goto(f"http://{server.address}/#view=health")
        yield opened
        assert not errors
        assert urls and all(url.startswith(f"http://{server.address}/") for url in urls)


def test_the_page_plots_four_questions_and_its_verdict_follows_the_stream(page, metrics):
    expect(page.locator("#health h2")).to_have_text(
        ["Is it keeping up?", "Is it learning?", "Is it serving?", "Is it safe?"]
    )
    expect(page.locator("#keeping_up .verdict")).to_contain_text("Nothing is being read")
    metrics.count(Tally(accepted=550, rejected={"not_json": 450}))
    expect(page.locator("#overall")).to_contain_text("45% of messages are rejected")
    for question in ("keeping_up", "learning", "serving", "safe"):
        assert page.locator(f"#{question} path[d*='L']").count()


def test_evictions_show_on_the_page(page, metrics):
    full = Recommender(max_users=16)
    metrics.watch_model(full.stats)
    expect(page.locator("#safe .verdict")).to_contain_text("Yes. 0 users")
    full.learn([f"user-{number}" for number in range(100)], ["mug"] * 100)
    expect(page.locator("#overall")).to_contain_text(f"evicted {full.stats().evicted_users} users")
    expect(page.locator("#safe .verdict")).to_have_attribute("data-state", "bad")


def test_evictions_of_a_first_catch_up_count_and_those_of_an_earlier_run_do_not(broker, tmp_path):
    topic, settings = broker.create_topic(), local_settings({"model.max_users": 16})
    broker.produce(topic, [message(f"user-{number}", "mug") for number in range(100)])
    for state in ("bad", "good"):
        sidecar = Sidecar(broker.url(topic), tmp_path, settings)
        with running(sidecar):

            def safe(sidecar=sidecar):
                status = get(sidecar.servers.address, "/status.json").json()
                return status["points"][-1]["users"] and status["verdicts"]["safe"]["state"]

            eventually(lambda sidecar=sidecar: sidecar.ledger.caught_up)
            eventually(lambda state=state: safe() == state)


def test_without_contact_no_card_is_green_or_says_now_until_contact_is_back(browser, model, metrics):
    with browser.new_page() as page:
        with serving(lambda: model, metrics) as server:
            page.goto(f"http://{server.address}/#view=health")
            expect(page.locator("#safe .verdict")).to_have_attribute("data-state", "good")
        expect(page.locator("#overall")).to_contain_text("does not answer")
        expect(page.locator("#health .verdict[data-state=unknown]")).to_contain_text(["no contact since"] * 4)
        expect(page.get_by_text("now", exact=True)).to_have_count(0)
        with serving(lambda: model, metrics, listen=server.address):
            expect(page.locator("#safe .verdict")).to_have_attribute("data-state", "good")
            expect(page.get_by_text("now", exact=True)).to_have_count(8)


def test_a_healthy_replica_is_green_and_both_pages_tell_when_kafka_dies(browser, local_broker, tmp_path):
    topic, settings = local_broker.create_topic(), local_settings()
    local_broker.produce(topic, [message("ada", "mug")])
    url = local_broker.url(topic)
    trainer, replica = Sidecar(url, tmp_path, settings), Replica(str(tmp_path), settings, url)
    with running(trainer), running(replica), browser.new_context() as context:
        pages = [context.new_page(), context.new_page()]
        for page, service in zip(pages, (trainer, replica), strict=True):
            page.goto(f"http://{service.servers.address}/#view=health")
            expect(page.locator("#keeping_up .verdict")).to_have_attribute("data-state", "good")
        expect(pages[1].locator(".verdict[data-state=good]")).to_have_count(5)
        try:
            local_broker.stop(abruptly=True)
            for page in pages:
                expect(page.locator("#overall")).to_contain_text("The source cannot be read")
        finally:
            local_broker.start()
        eventually(lambda: trainer.metrics.read()["source_up"][()], 120)
        expect(pages[0].locator("#keeping_up .verdict")).to_have_attribute("data-state", "good")
