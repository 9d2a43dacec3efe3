"""The server of `berth ui`, used as a script uses it."""

import contextlib
import gzip
import json
import shutil
import socket
import time

import pytest
from ui_server import CONFIG, ROOT, SMALL, berth_json, flags_of, serve

EXAMPLES = ROOT / "examples"
FORMATS = ROOT / "tests/fixtures/formats"
FLEET = {**SMALL, "silicon": "h100-sxm"}
SYNTHETIC = {"rate": 1, "prompt": 100, "output": 10}
# It takes minutes, so a test that waited for it would time out.
SLOW = {
    "model": "llama3-70b",
    "rate": 500,
    "prompt": 2000,
    "output": 2000,
    "spread": 1,
    "requests": 1_000_000,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The server's working folder, with files that no request may reach."""
    folder = tmp_path_factory.mktemp("ui")
    for source in ("chat.csv", "prices.csv", "a100-pcie.toml"):
        shutil.copy(EXAMPLES / source, folder / f"private-{source}")
    for source in ("profile-v1.json", "plan-v1.json", "model-v1.toml"):
        shutil.copy(FORMATS / source, folder / f"private-{source}")
    (folder / "private/model").mkdir(parents=True)
    (folder / "private/model/config.json").write_text(json.dumps(CONFIG))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serve(cwd=folder) as server:
        server.upload("chat.csv", (EXAMPLES / "chat.csv").read_bytes())
        yield server


@pytest.mark.parametrize(
    ("command", "scenario"),
    [
        ("plan", SMALL),
        ("replay", FLEET),
        ("capacity", {**FLEET, "gpus": 1}),
        ("traffic", {"trace": "chat.csv"}),
    ],
)
def test_the_api_answers_as_the_command_line(server, command, scenario):
    assert server.post(f"/api/{command}", scenario) == (200, berth_json(command, *flags_of(scenario)))


def test_uploads_stand_for_every_kind_of_file(server, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps(CONFIG))
    (tmp_path / "chat.csv.gz").write_bytes(gzip.compress((EXAMPLES / "chat.csv").read_bytes()))
    for source in (EXAMPLES / "a100-pcie.toml", EXAMPLES / "prices.csv", FORMATS / "profile-v1.json"):
        shutil.copy(source, tmp_path)
    for file in tmp_path.iterdir():
        assert server.upload(file.name, file.read_bytes()) == file.name
    files = {"model": "mine.json", "silicon": "a100-pcie.toml", "trace": "chat.csv.gz"}
    scenario = {**FLEET, **files, "prices": "prices.csv", "profile": "profile-v1.json"}
    assert server.post("/api/replay", scenario) == (
        200,
        berth_json("replay", *flags_of(scenario), cwd=tmp_path),
    )


def test_an_upload_never_changes_what_an_earlier_name_means(server):
    assert [server.upload("same.csv.gz", text) for text in "aba"] == [
        "same.csv.gz",
        "same-2.csv.gz",
        "same.csv.gz",
    ]
    assert server.send("PUT", "/api/files/..%2Fsame.csv", "a")[0] == 400


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("trace", "private-chat.csv"),
        ("model", "private-model-v1.toml"),
        ("model", "private/model/config.json"),
        ("silicon", "private-a100-pcie.toml"),
        ("prices", "private-prices.csv"),
        ("profile", "private-profile-v1.json"),
        ("plan", "private-plan-v1.json"),
    ],
)
def test_a_request_cannot_name_a_file(server, folder, key, name):
    for path in (name, str(folder / name)):
        status, refusal = server.post("/api/plan", {**SMALL, key: path})
        assert (status, refusal["field"]) == (400, key)
        assert "has been uploaded" in refusal["error"]


def test_a_hub_id_is_never_taken_for_a_folder(server):
    status, refusal = server.post("/api/plan", {**SMALL, "model": "private/model"})
    assert (status, refusal["field"]) == (502, "model")
    assert "Hugging Face" in refusal["error"]


def test_an_uploaded_plan_cannot_name_a_file(server, folder, tmp_path):
    scenario = {**FLEET, "trace": folder / "private-chat.csv"}
    berth_json("plan", *flags_of(scenario), "--out", tmp_path / "plan.json")
    name = server.upload("names-a-file.json", (tmp_path / "plan.json").read_bytes())
    status, refusal = server.post("/api/replay", {"plan": name})
    assert status == 400 and "--trace" in refusal["error"]
    assert server.post("/api/replay", {"plan": name, "trace": "chat.csv"})[0] == 200


def test_a_request_cannot_name_a_server(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        status, refusal = server.post("/api/plan", {"model": "llama3-8b", "prometheus": address})
        assert status == 400 and "prometheus" in refusal["error"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_files_of_the_scenario_on_the_command_line_are_the_only_ones_read(folder):
    (folder / "start.toml").write_text(
        'model = "private/model"\ntrace = "private-chat.csv"\nttft = "p99:2s"\n'
    )
    with serve("--scenario", "start.toml", cwd=folder) as server:
        first = json.loads(server.send("GET", "/page/setup")[1])["first"]
        assert server.post("/api/replay", {**first, "silicon": "h100-sxm", "requests": 20})[0] == 200
        assert server.post("/api/replay", {**first, "silicon": "private-a100-pcie.toml"})[0] == 400


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example:80"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_other_sites_are_refused(server, headers, status):
    assert server.post("/api/traffic", SYNTHETIC, headers)[0] == status


@pytest.mark.parametrize(
    ("change", "field", "says"),
    [
        ({"ttft": "p99:2"}, "ttft", "with its unit"),
        ({"model": "lama3-8b"}, "model", "llama3-8b"),
        ({"silicon": "h100-sxn", "prices": "h100-sxm=2"}, "silicon", "h100-sxm"),
        ({"prices": "h100-sxm=cheap"}, "prices", "cheap"),
        ({"rate": -1}, "rate", "must be"),
        ({"requests": 3_000_000}, "requests", "2,000,000"),
        ({"concurrency": 900_000}, "concurrency", "2,000,000"),
        ({"requests": None, "grow": 10_000}, "grow", "2,000,000"),
        ({"ttfb": "p99:2s"}, None, "ttft"),
    ],
)
def test_a_mistake_names_its_field_and_remedy(server, change, field, says):
    status, refusal = server.post("/api/plan", {**SMALL, **change})
    assert (status, refusal["field"]) == (400, field)
    assert says in refusal["error"]


def test_bad_requests_get_an_error_as_json(server):
    too_large = {"Content-Length": str(65 << 20)}
    for request, status in [
        (("POST", "/api/plan", "{"), 400),
        (("POST", "/api/plan", "[]"), 400),
        (("POST", "/api/plan", "[" * 100_000), 400),
        (("POST", "/api/plan", None, too_large), 413),
        (("PUT", "/api/files/large.csv", None, too_large), 413),
        (("GET", "/api/plan"), 405),
        (("POST", "/api/sound", "{}"), 404),
    ]:
        got, text = server.send(*request)
        assert got == status and json.loads(text)["error"]


def test_a_full_queue_refuses_and_abandoned_questions_stop(server):
    def status_becomes(wanted):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            # A short question waits its turn until the queue is full, so each try has a time limit.
            with contextlib.closing(server.connect()) as probe, contextlib.suppress(TimeoutError):
                probe.timeout = 2
                probe.request("POST", "/api/traffic", json.dumps(SYNTHETIC))
                if probe.getresponse().status == wanted:
                    return True
            time.sleep(0.1)
        return False

    with contextlib.ExitStack() as connections:
        for index in range(40):
            connection = connections.enter_context(contextlib.closing(server.connect()))
            path, body = [("/api/plan", SLOW), ("/page/view/plan", {"scenario": SLOW})][index % 2]
            connection.request("POST", path, json.dumps(body))
        assert status_becomes(429)
    assert status_becomes(200)


def test_markup_in_a_name_stays_text(server):
    markup = "<img src=x onerror=alert(1)>"
    model = server.upload("markup.toml", f'version = 1\nname = "{markup}"\nlike = "llama3-8b"\n')
    answer = [
        event["answer"] for event in server.view("plan", {**FLEET, "model": model}) if "answer" in event
    ][-1]
    changed = {**answer["brief"], "headline": markup}
    comparison = server.post("/page/compare", [changed, answer["brief"]])[1]
    for html in (answer["html"], answer["report"], comparison):
        assert "&lt;img" in html and "<img" not in html
