"""The HTML reports, laid out by a real browser."""

import dataclasses
import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import berth
import pytest
from berth.planning import plan, replay

ROOT = Path(__file__).parents[2]
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</title></style><script>alert(1)</script><img src=x>"
WIDTHS_PX = (1100, 380)

# Runs in a page that holds the report in one frame of each width.
MEASURE = """
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const measure = frame => {
  const page = frame.contentDocument, all = (query, within = page) => [...within.querySelectorAll(query)];
  const ticks = svg => all(":scope > text:not(.target)", svg).map(text => text.getBoundingClientRect());
  return {
    text: page.body.innerText,
    active: all("script, img, link, iframe, [href], [src]").length,
    sideways_px: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: all("svg").map(svg => ({
      width_px: svg.getBoundingClientRect().width,
      marks: all(".line", svg).filter(line => line.getTotalLength() > 0).length + all("circle", svg).length,
      collisions: ticks(svg).filter((a, i, rest) => rest.slice(0, i).some(b => overlap(a, b))).length,
    })),
    targets: all(".limit").length,
  };
};
onload = () => {
  const result = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
  document.body.replaceChildren(Object.assign(document.createElement("output"), {textContent: result}));
};
"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH, or CHROMIUM")


def lay_out(report):
    source = html.escape(report.read_text(encoding="utf-8"))
    frames = "".join(
        f'<iframe width="{width}" height="900" srcdoc="{source}"></iframe>' for width in WIDTHS_PX
    )
    host = report.with_name("host.html")
    host.write_text(
        f'<!doctype html><meta charset="utf-8"><script>{MEASURE}</script>{frames}', encoding="utf-8"
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --disable-dev-shm-usage --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={report.parent / 'browser'}", host.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120, encoding="utf-8").stdout
    return json.loads(html.unescape(re.search("<output>(.*)</output>", dom, re.DOTALL)[1]))


def check(report, *, charts, targets, says):
    for layout in lay_out(report):
        assert (len(layout["charts"]), layout["targets"]) == (charts, targets)
        for chart in layout["charts"]:
            assert chart["width_px"] > 300 and chart["marks"] > 0 and chart["collisions"] == 0
        assert (layout["active"], layout["sideways_px"]) == (0, 0)
        assert not re.search(r"NaN|\binf\b", layout["text"])
        for phrase in says:
            assert phrase in layout["text"]


@pytest.fixture
def job(tmp_path):
    model = dataclasses.replace(berth.MODELS["llama3-8b"], name=MARKUP)
    return {
        "model": model,
        "trace": ROOT / "examples/chat.csv",
        "requests": 300,
        "html": tmp_path / "report.html",
    }


def test_a_plan_shows_its_pick_against_both_targets(job):
    pick = plan(**job, ttft="p99:1s", tpot="p99:40ms", silicon=["h100-sxm", "l40s"], tp=1).pick
    check(job["html"], charts=6, targets=4, says=[MARKUP, f"${pick.price_hr:.2f}/h", pick.launch])


def test_a_plan_without_a_pick_says_so(job):
    plan(**job, ttft="p99:1ms", silicon="l40s", tp=1)
    check(job["html"], charts=5, targets=2, says=["No fleet meets the targets"])


def test_a_replay_shows_latency_and_load(job):
    replay(**job, silicon="l40s", replicas=2)
    check(job["html"], charts=4, targets=0, says=[MARKUP, "300 of 300 requests"])


def test_a_diagnosis_shows_its_cause(tmp_path):
    report, scrapes = tmp_path / "report.html", ROOT / "tests/fixtures/captures/vllm-kv.prom"
    script = "import sys, _berth; sys.exit(_berth.berth())"
    subprocess.run([sys.executable, "-c", script, "diagnose", scrapes, "--html", report], check=True)
    check(report, charts=6, targets=0, says=["The KV cache is full"])
