"""Pins what later releases must keep: commands, flags, JSON fields and Python signatures.

A line may be added to a snapshot, never changed or removed. To add lines, run with BERTH_SURFACE=add.
"""

import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TRAFFIC = "--model llama3-8b --silicon h100-sxm --rate 2 --prompt 300 --output 40 --requests 100"
SHAPE = "--model llama3-8b --silicon l40s --prompt 600 --output 8"
CHAT = "--model llama3-8b --silicon l40s --trace examples/chat.csv"
ANSWERS = {
    "plan": f"{TRAFFIC} --ttft p99:1s --tpot p99:50ms --api-price 0.2,0.6",
    "replay": f"{TRAFFIC} --ttft p99:1s",
    "traffic": "--trace examples/chat.csv",
    "estimate": "--model llama3-8b --silicon l40s",
    "premium": "--model llama3-8b --silicon l40s h100-sxm",
    "inspect": "--model llama3-8b --silicon l40s",
    "list": "",
    "import": "tests/fixtures/results/vllm-bench-serve.json",
    "diagnose": "tests/fixtures/captures/vllm-kv.prom --interval 2s",
    "simulate": "examples/engine.sq --horizon 2",
    "capacity": f"{SHAPE} --gpus 1 --ttft p90:1s",
    "plan --deadline=1h": f"{SHAPE} --requests 1000",
    "plan --explore": f"{CHAT} --requests 100 --tp 1 --ttft p90:1s",
    "plan --autoscale": f"{CHAT} --tp 1 --ttft p90:1s",
    "plan --scenario=tests/fixtures/formats/scenario-v1.toml": "--tp 2",
    "replay --autoscale=1..2": f"{CHAT} --scale-on in-flight=4",
    "replay --workload=chat": "--model llama3-8b --silicon l40s --concurrency 4 --requests 100",
}


def output(program, *args):
    command = [Path(sys.executable).with_name(program), *args]
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def helps():
    for program in ("berth", "ibl"):
        page = output(program, "--help")
        yield program, page
        listed = page.partition("Commands:\n")[2].partition("\n\n")[0]
        for command in re.findall(r"^  (?!help)([a-z-]+)", listed, re.MULTILINE):
            yield f"{program} {command}", output(program, command, "--help")


def flags():
    for command, page in helps():
        for flag in re.findall(
            r"^ {2,6}(?:-\w, )?(--[a-z0-9-]+)", page.partition("Example")[0], re.MULTILINE
        ):
            yield f"{command} {flag}"


def paths(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from paths(inner, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from paths(inner, f"{path}[]")
    else:
        yield path


def fields():
    for command, args in ANSWERS.items():
        name, *question = command.split()
        yield from paths(json.loads(output("berth", name, *question, *args.split(), "--json")), f"{name} ")


def parameters(name, function):
    """Each with its place, if it can be given by place, and whether it is required."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        by_place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: "
        yield f"{name}({by_place}{parameter.name}{'' if parameter.default is parameter.empty else '='})"


def python():
    for module in map(importlib.import_module, ("berth", "berth.queueing", "pyserq")):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isroutine(value):
                yield from parameters(path, value)
            elif inspect.isclass(value):
                members = vars(value) | dict.fromkeys(getattr(value, "__annotations__", ()))
                for key, member in members.items():
                    if key == "__init__" or not key.startswith("_"):
                        yield from (
                            parameters(f"{path}.{key}", member)
                            if inspect.isfunction(member)
                            else [f"{path}.{key}"]
                        )


def is_kept(line, found):
    """A required parameter may become optional, and `**options` has no place that a caller could rely on."""
    without_place = {
        re.sub(r"\(\d+: options\)", "(options)", other) for other in found if "options)" in other
    }
    optional = line.removesuffix(")") + "=)"
    return line in found or optional in found or re.sub(r"\(\d+: ", "(", line) in without_place


@pytest.mark.parametrize("surface", [flags, fields, python])
def test_the_public_surface_is_the_pinned_one(surface):
    snapshot, found = Path(__file__).with_name("surface") / f"{surface.__name__}.txt", set(surface())
    pinned = set(snapshot.read_text(encoding="utf-8").splitlines())
    assert [line for line in sorted(pinned - found) if not is_kept(line, found)] == [], (
        "a release must keep these"
    )
    if os.environ.get("BERTH_SURFACE") == "add":
        snapshot.write_text("".join(f"{line}\n" for line in sorted(pinned | found)), encoding="utf-8")
    else:
        assert sorted(found - pinned) == [], "these would have to be kept for ever"


def test_every_help_has_an_example():
    assert [command for command, page in helps() if "Example" not in page] == []
