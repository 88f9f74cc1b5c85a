"""The page in a real browser, against a real server that runs real jobs."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from rota import Client
from rota.model.wire.submissions import GroupRequest, JobRequest
from tests.support.server import Server
from tests.support.waiting import until

CONFIG = """
grace: 1s
queues:
  default: {guaranteed: {cpu: 1}}
  lab: {guaranteed: {cpu: 3}, bookings: {average: 50%}}
"""
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
FOREVER = "sleep 600"


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running.start("--resources", "cpu=4", config=CONFIG, listen=True)


@pytest.fixture
def client(server):
    client = Client(home=server.home.folder)
    yield client
    server.cancel_live_jobs()
    for booking in client.bookings().bookings:
        client.unbook(booking.name)


@pytest.fixture
def page(visit, client):
    page = visit(client.web_link())
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    return page


def submit(client, name, script, cpus=1, time_limit="10m"):
    group = GroupRequest(command=("sh", "-c", script), resources={"cpu": str(cpus)}, time_limit=time_limit)
    return client.submit(JobRequest(name=name, tasks=(group,))).id


def go(page, tab):
    page.get_by_role("navigation").get_by_role("link", name=tab).click()


def find_bar(page, text):
    """Step through the timeline's bars by keyboard until one is described in these words."""
    timeline, card = page.get_by_role("application"), page.locator(".timeline .tooltip")
    until(lambda: timeline.press("n") or (card.is_visible() and re.search(text, card.inner_text(), re.DOTALL)), text)


def drag(page, day, first_hour, last_hour):
    box = page.locator(".day").nth(day).bounding_box()
    x = box["x"] + box["width"] - 3
    page.mouse.move(x, box["y"] + box["height"] * (first_hour + 0.1) / 24)
    page.mouse.down()
    page.mouse.move(x, box["y"] + box["height"] * (last_hour - 0.1) / 24, steps=3)
    page.mouse.up()


def test_a_submitted_job_appears_and_finishes_with_no_reload(server, client, page):
    go(page, "Jobs")
    gate = server.folder / "gate"
    submit(client, "watched", f"until [ -e {gate} ]; do sleep 0.1; done")
    row = page.get_by_role("row", name="watched")
    expect(row).to_contain_text("Running")
    gate.touch()
    expect(row).to_contain_text("Succeeded")


def test_the_timeline_tells_a_promise_from_a_guess_and_leads_by_keyboard_to_the_why(client, page):
    submit(client, "hog", FOREVER, cpus=4, time_limit="5m")
    second = submit(client, "second", FOREVER, cpus=4, time_limit="5m")
    submit(client, "third", FOREVER, cpus=4, time_limit="5m")
    page.get_by_role("button", name="1h").click()
    find_bar(page, "hog.*Running")
    find_bar(page, "third.*a forecast")
    find_bar(page, "second.*a promise")
    page.keyboard.press("Enter")

    why = page.locator(".card", has_text="Why it waits")
    expect(why.locator(".certainty")).to_have_text("promised")
    expect(why).to_contain_text("4 CPUs")
    assert page.url.endswith(f"#/jobs/{second}")
    why.get_by_role("link", name="hog").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("hog")


def test_a_job_is_cancelled_only_once_that_is_confirmed(client, page):
    job = submit(client, "doomed", FOREVER)
    page.goto(f"{page.url}#/jobs/{job}")
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Keep it").click()
    assert client.job(job).job.state == "running"
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.locator("main .badge").first).to_have_text("Cancelled")
    assert client.job(job).job.state == "cancelled"


def test_html_in_a_name_or_a_live_log_stays_text(server, client, page):
    gate = server.folder / "markup-gate"
    later = r"printf '\033[31m1%%\r50%%\r100%%\033[0m\n'"
    submit(client, MARKUP, f"echo '{MARKUP}'; until [ -e {gate} ]; do sleep 0.1; done; {later}; {FOREVER}")
    find_bar(page, re.escape(MARKUP))
    go(page, "Jobs")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_role("log")).to_have_text(MARKUP)
    gate.touch()
    expect(page.get_by_role("log")).to_have_text(f"{MARKUP}\n100%")
    assert page.locator("img, h1 b, .log b").count() == 0


def test_a_log_is_asked_for_again_when_the_server_was_only_busy(client, page, complaints):
    job = submit(client, "talker", f"echo heard; {FOREVER}")
    page.route("**/logs?*", lambda route: route.fulfill(status=503, json={"message": "Try again."}), times=1)
    page.goto(f"{page.url}#/jobs/{job}")
    expect(page.get_by_role("log")).to_have_text("heard")
    complaints[:] = [text for text in complaints if "status of 503" not in text]


def test_jobs_are_searched_and_filtered(client, page):
    submit(client, "find-running", FOREVER, cpus=4)
    submit(client, "find-waiting", FOREVER)
    go(page, "Jobs")
    page.get_by_label("Search name or id").fill("FIND-")
    expect(page.locator("tbody a")).to_have_text(["find-waiting", "find-running"])
    page.get_by_role("button", name="Running").click()
    page.reload()
    expect(page.locator("tbody a")).to_have_text(["find-running"])
    page.get_by_label("Queue", exact=True).select_option("root.lab")
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_the_queue_tree_says_who_borrows_from_whom(client, page):
    submit(client, "borrower", FOREVER, cpus=3)
    go(page, "Queues")
    expect(page.get_by_text("default borrows 2 CPUs from lab.")).to_be_visible()
    expect(page.get_by_role("img", name="Uses 75%; guaranteed 25%")).to_be_visible()
    expect(page.get_by_role("img", name="Recent use")).to_be_visible()


def test_dragging_books_and_an_overbooking_is_refused_with_alternatives(client, page):
    go(page, "Calendar")
    expect(page.get_by_text("36 CPU-hours")).to_be_visible()
    oslo = ZoneInfo("Europe/Oslo")
    day = datetime.now(oslo).date() + timedelta(days=2)
    page.get_by_label("CPUs per task").fill("2")
    drag(page, 2, 9, 12)
    page.keyboard.type("first")
    page.keyboard.press("Enter")
    expect(page.locator(".booked")).to_have_text("first2 CPUs")
    (slot,) = client.bookings().bookings[0].slots
    assert [slot.start, slot.end] == [datetime.combine(day, time(hour), oslo).astimezone(UTC) for hour in (9, 12)]

    page.get_by_label("CPUs per task").fill("3")
    drag(page, 2, 10, 11)
    page.keyboard.type("second")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text(re.compile("Refused.*first"))
    expect(page.locator(".draft.refused")).to_be_visible()
    assert len(client.bookings().bookings) == 1

    page.get_by_role("button", name="1 CPU, at the same time").click()
    expect(page.get_by_text("This fits.")).to_be_visible()
    page.get_by_role("button", name="Book", exact=True).click()
    expect(page.locator(".booked")).to_have_count(2)
    page.get_by_role("button", name="Give up first").click()
    page.get_by_role("button", name="Give it up").click()
    expect(page.locator(".booked")).to_have_text(["second1 CPU"])


def test_every_view_fits_a_phone_in_the_dark(visit, client):
    job = submit(client, "a-very-long-name-" * 6, f"echo {'x' * 300}; {FOREVER}")
    page = visit(client.web_link(), viewport={"width": 360, "height": 740}, color_scheme="dark")
    landmarks = {"timeline": ".stat", "queues": "td", "jobs": "td", f"jobs/{job}": ".log span", "calendar": ".day"}
    expect(page.get_by_role("navigation")).to_be_visible()
    for view, landmark in landmarks.items():
        page.evaluate("view => { location.hash = `#/${view}` }", view)
        expect(page.locator(landmark).first).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360, view
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 23)")
    page.get_by_label("Switch between light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 246, 243)")


def test_a_link_opens_one_browser_and_a_token_signs_in_another(visit, server, client, complaints):
    link = client.web_link()
    first = visit(link)
    expect(first.get_by_text("Live", exact=True)).to_be_visible()
    assert "link=" not in first.url
    second = visit(link)
    expect(second.get_by_role("alert")).to_contain_text("already used")
    expect(first.get_by_role("alert")).to_contain_text("Your session has ended")

    second.get_by_label("Token").fill(server.rota("token", "create", "--user", "guest").stdout.strip())
    second.get_by_role("button", name="Sign in").click()
    expect(second.get_by_role("banner")).to_contain_text("guest")
    second.get_by_role("button", name="Sign out").click()
    expect(second.get_by_role("heading", name="Sign in")).to_be_visible()
    complaints[:] = [text for text in complaints if not re.search("status of 40[13]", text)]


def test_rota_web_starts_a_server_whose_empty_page_says_what_to_do_and_when_it_is_gone(visit, complaints):
    with Server() as server:
        page = visit(server.rota("web", "--no-browser").stdout.strip())
        expect(page.get_by_text("Nothing is running")).to_be_visible()
        go(page, "Jobs")
        expect(page.locator(".empty")).to_contain_text("rota run")
        assert complaints == []
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
    page.close()
    complaints[:] = [text for text in complaints if "net::ERR_" not in text]
