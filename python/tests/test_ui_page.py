"""The page of `berth ui`, driven in real Chromium. `.ci/steps/browser.sh` installs what this needs."""

import json
import os
import re
import shlex
import shutil
from urllib.parse import urlencode

import pytest
from ui_server import CONFIG, ROOT, SMALL, berth_json, flags_of, serve

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=120_000)

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
TRACE = ROOT / "examples/chat.csv"
HOURS_A_MONTH = 730


@pytest.fixture(scope="module")
def server():
    with serve() as server:
        server.upload(TRACE.name, TRACE.read_bytes())
        yield server


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, server):
    """Fails its test if the script throws, or asks any other server for anything."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(server.address) or faults.append(request.url))
    yield page
    context.close()
    assert faults == []


def visit(page, server, ask="plan", **changes):
    texts = {
        key: ", ".join(value) if isinstance(value, list) else value
        for key, value in (SMALL | changes).items()
    }
    page.goto(f"{server.address}/#{urlencode({'ask': ask, **texts})}")
    wait_for_answer(page)


def wait_for_answer(page):
    expect(page.locator("#sections:not(.stale) h1")).to_be_visible()


def figure(page, label, within="#sections"):
    """The number in one of the large figures, in dollars or milliseconds."""
    text = page.locator(f"{within} .figures div", has_text=label).locator("b").first.inner_text()
    return float(re.sub(r"[^\d.]", "", text)) * (1000 if text.endswith(" s") else 1)


def check_figures(page, plan):
    wait_for_answer(page)
    pick = plan["pick"]
    fleet = f"{pick['replicas']} × ({pick['tp'] * pick['pp']} × {pick['silicon']}"
    assert fleet in page.locator("#sections h1").inner_text()
    assert figure(page, "Price a month") == pytest.approx(pick["price_hr"] * HOURS_A_MONTH, abs=0.5)
    # The page rounds to three digits, or to two below 10 ms.
    assert figure(page, "Time to first token") == pytest.approx(pick["ttft_ms"]["p99"], rel=0.005)
    assert figure(page, "Time per output token") == pytest.approx(pick["tpot_ms"]["p99"], rel=0.005, abs=0.05)


def copy(page, name):
    page.locator("summary", has_text="Copy").click()
    page.get_by_role("button", name=name).click()
    return page.evaluate("navigator.clipboard.readText()")


def download(page, name, folder):
    page.locator("summary", has_text="Download").click()
    with page.expect_download() as started:
        page.locator(".menu").get_by_role("button", name=name).click()
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path


def test_the_first_screen_has_the_figures_of_its_command(page, server):
    page.goto(server.address)
    wait_for_answer(page)
    plan = berth_json(*shlex.split(copy(page, "The berth command"))[1:])
    check_figures(page, plan)
    assert copy(page, "The launch line") == plan["pick"]["launch"]
    rows = page.locator("section", has_text="Cost against tail latency").locator("tbody tr")
    for row, fleet in zip(rows.all(), [plan["pick"], *plan["alternatives"]], strict=True):
        assert f"${fleet['price_hr']:.2f}" in row.inner_text() and fleet["reason"] in row.inner_text()
    for heading in ("Where the memory goes", "What users would see"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()


def test_the_answer_follows_a_target_and_the_address_keeps_it(page, server):
    before, after = (
        berth_json("plan", *flags_of(SMALL | {"tpot": tpot})) for tpot in ("p99:60ms", "p99:15ms")
    )
    assert before["pick"]["price_hr"] != after["pick"]["price_hr"]
    visit(page, server)
    page.get_by_role("button", name="Pin to compare").click()
    page.get_by_label("Each later one").clear()
    page.get_by_label("Each later one").press_sequentially("p99:15ms")
    check_figures(page, after)
    more = (after["pick"]["price_hr"] - before["pick"]["price_hr"]) * HOURS_A_MONTH
    expect(page.locator(".comparison")).to_contain_text(
        re.compile(rf"\${int(more):,}[.\d]* a month more|\${more:,.0f} a month more")
    )
    page.reload()
    check_figures(page, after)
    expect(page.locator(".comparison")).to_contain_text("p99:15ms")
    page.go_back()
    expect(page.get_by_label("Each later one")).to_have_value("p99:60ms")
    check_figures(page, before)


def test_dropped_files_are_understood_and_planned(page, server, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps(CONFIG))
    shutil.copy(TRACE, tmp_path / "mine.csv")
    visit(page, server)
    for key, name in (("model", "mine.json"), ("trace", "mine.csv")):
        files = page.evaluate_handle(
            "([name, text]) => { const drag = new DataTransfer(); drag.items.add(new File([text], name)); return drag; }",
            [name, (tmp_path / name).read_text()],
        )
        page.locator(f"[data-drop={key}]").dispatch_event("drop", {"dataTransfer": files})
        expect(page.locator(f"#option-{key}")).to_have_value(name)
    scenario = SMALL | {"model": "mine.json", "trace": "mine.csv"}
    check_figures(page, berth_json("plan", *flags_of(scenario), cwd=tmp_path))
    expect(page.locator("#understood-model")).to_contain_text("8.03B parameters")
    expect(page.locator("#understood-traffic")).to_contain_text("200 requests")


def test_a_mistake_shows_beside_its_field(page, server):
    visit(page, server)
    field = page.get_by_label("First token", exact=True)
    field.fill("<b>soon</b>")
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_have_accessible_description(re.compile("<b>soon</b>.*as in p99:2s"))
    field.fill("p99:3s")
    wait_for_answer(page)
    expect(page.locator("#mistake")).to_have_count(0)


def test_no_fleet_says_what_to_relax_and_that_helps(page, server):
    visit(page, server, tpot="p99:2ms", max_replicas=4)
    expect(page.locator("#sections h1")).to_have_text("No fleet meets the targets")
    page.get_by_role("button", name=re.compile("Allow .* for p99 TPOT")).click()
    expect(page.locator("#sections:not(.stale) h1")).to_contain_text("Rent")


def test_an_alternative_opens_by_keyboard_with_the_figures_of_its_replay(page, server):
    other = berth_json("plan", *flags_of(SMALL))["alternatives"][0]
    traffic = {key: value for key, value in SMALL.items() if key not in ("silicon", "tp")}
    replay = berth_json("replay", *flags_of(traffic), *other["replay_args"])
    visit(page, server)
    page.locator("section", has_text="Cost against tail latency").locator("[data-open]").nth(1).press("Enter")
    assert figure(page, "Time to first token", "dialog") == pytest.approx(replay["ttft_ms"]["p99"], rel=0.005)
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()


def test_the_downloads_work_with_the_command_line_and_open_again(page, server, tmp_path):
    shutil.copy(TRACE, tmp_path)
    visit(page, server)
    scenario, plan = (download(page, name, tmp_path) for name in ("scenario.toml", "plan.json"))
    planned = berth_json("plan", "--scenario", scenario)
    check_figures(page, planned)
    assert berth_json("replay", "--plan", plan)["ttft_ms"] == planned["pick"]["ttft_ms"]
    assert page.locator("#sections h1").inner_text() in download(page, "report.html", tmp_path).read_text()
    assert "kind: Deployment" in download(page, "kubernetes.yaml", tmp_path).read_text()
    assert "services:" in download(page, "compose.yaml", tmp_path).read_text()
    for file in (scenario, plan):
        page.get_by_label("Last token", exact=True).fill("p50:1h")
        page.locator("#open + input").set_input_files(file)
        expect(page.get_by_label("Last token", exact=True)).to_have_value("")
        check_figures(page, planned)


def test_a_lever_gives_the_price_that_it_promised(page, server):
    levers = berth_json("plan", "--explore", *flags_of(SMALL | {"tpot": "p99:15ms"}))["levers"]
    visit(page, server, tpot="p99:15ms")
    page.locator("section", has_text="What would make it cheaper").locator("[data-try]").first.click()
    expect(page.locator("#sections:not(.stale) h1")).to_contain_text(f"${levers[0]['price_hr']:.2f}")


def test_capacity_has_the_rate_of_its_command(page, server):
    hardware = {"silicon": "l40s", "gpus": 1}
    capacity = berth_json("capacity", *flags_of(SMALL | hardware))
    visit(page, server, "capacity", **hardware)
    assert figure(page, "Capacity") == pytest.approx(capacity["max_rate_rps"], rel=0.005)


def test_a_phone_in_dark_mode_scrolls_only_downwards(page, server):
    page.set_viewport_size({"width": 380, "height": 800})
    page.emulate_media(color_scheme="dark")
    visit(page, server)
    expect(page.locator("#glance")).to_have_text(page.locator("#sections h1").inner_text())
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 22, 30)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
