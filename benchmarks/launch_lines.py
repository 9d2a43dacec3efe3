"""Checks berth's launch lines against the argument parsers of the released engines and routers.

It needs no GPU, but it does need the packages and what their parsers import, so it is not part of CI.
`docs/reference/launching.md` says how to install them. Run it with that environment's Python:

    python benchmarks/launch_lines.py [--berth PATH]
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import tomllib

FAMILIES = Path(__file__).parents[1] / "crates/berth-plan/data/launch_families.toml"
TRAFFIC = "--rate 1 --prompt 200 --output 2 --requests 2"
DRAFT = "--draft-tokens 3 --acceptance-rate 0.7"
SMALL = "--model qwen3-8b --silicon h100-sxm"
LARGE = "--model deepseek-v3 --silicon h200-sxm --tp 8"
FLEETS = [
    SMALL,
    f"{SMALL} --tp 2 --weight-dtype fp8 --kv-dtype fp8 --block-size 32 --no-prefix-caching --max-num-seqs 64",
    f"{SMALL} --pp 2 {DRAFT} --draft-model org/eagle",
    f"{SMALL} {DRAFT} --draft-model org/eagle3 --prefill-replicas 2 --replicas 2",
    f"{SMALL} {DRAFT} --draft-model qwen3-0.6b",
    f"{SMALL} {DRAFT}",
    f"{SMALL} --prefill-silicon l40s --routing cache-affinity --kv-offload-gb 100",
    f"{SMALL} --prefill-replicas 2 --routing session",
    f"{SMALL} --kv-offload-gb 100",
    *(
        f"{SMALL} --replicas 2 --routing {routing}"
        for routing in ("round-robin", "least-load", "cache-affinity", "session", "sglang")
    ),
    "--model qwen3-0.6b --silicon t4",
    "--model qwen3-32b --silicon mi300x --max-model-len 32768",
    "--model qwen3.5-35b-a3b --silicon h200-sxm",
    "--model gpt-oss-120b --silicon b200 --tp 2 --ep 2",
    "--model kimi-k2 --silicon b200 --tp 8",
    "--model glm-5 --silicon b300 --tp 8",
    f"{LARGE} --pp 2",
    f"{LARGE} --dp-attention {DRAFT}",
    f"{LARGE} --prefill-silicon b200",
]
VARIABLES = {
    "MODEL": "org/model",
    "DRAFT_MODEL": "org/draft",
    "NODE_RANK": "1",
    "HEAD_ADDRESS": "head",
    "NODE_ADDRESS": "node",
    "REPLICAS": "a:8000 b:8000",
    "PREFILL_REPLICAS": "p:8000 q:8000",
}

Parse = Callable[[list[str]], object]


def words_of(command: str) -> list[str]:
    """The arguments that a shell would start the program with."""
    programs = ("vllm", "vllm-router", "python3")
    stand_ins = "".join(f"{name}() {{ printf '%s\\0' {name} \"$@\"; }}\n" for name in programs)
    printed = subprocess.check_output(["bash", "-euc", stand_ins + command], env=os.environ | VARIABLES)
    return printed.decode().split("\0")[:-1]


def commands(berth: str) -> Iterator[list[str]]:
    for engine in ("vllm", "sglang"):
        for fleet in FLEETS:
            printed = subprocess.check_output(
                [berth, "replay", *f"--engine {engine} {fleet} {TRAFFIC} --json".split()]
            )
            yield from (words_of(process["command"]) for process in json.loads(printed)["processes"])
        # Each parser's name, including those of families that are not in the catalog.
        server = (
            ["vllm", "serve"]
            if engine == "vllm"
            else ["python3", "-m", "sglang.launch_server", "--model-path"]
        )
        for family in tomllib.loads(FAMILIES.read_text(encoding="utf-8"))["family"]:
            for kind, flag in (("tools", "--tool-call-parser"), ("reasoning", "--reasoning-parser")):
                if name := family.get(kind, {}).get(engine):
                    yield [*server, "org/model", flag, name]


def vllm_parser() -> Parse:
    from vllm.config import KVTransferConfig
    from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager
    from vllm.utils.argparse_utils import FlexibleArgumentParser
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    parser = FlexibleArgumentParser()
    ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser")).allow_abbrev = False

    def parse(words: list[str]) -> None:
        # vLLM's parser takes any text for these names, and looks them up only later.
        args = parser.parse_args(["serve", *words])
        assert args.tool_call_parser in (None, *ToolParserManager.list_registered()), args.tool_call_parser
        assert args.reasoning_parser in ("", *ReasoningParserManager.list_registered()), args.reasoning_parser
        assert args.attention_backend in (None, *AttentionBackendEnum.__members__), args.attention_backend
        if transfer := args.kv_transfer_config:
            inner = transfer.kv_connector_extra_config.get("connectors", [])
            for config in (transfer, *(KVTransferConfig(**fields) for fields in inner)):
                assert config.kv_connector in KVConnectorFactory._registry, config.kv_connector

    return parse


def sglang_parser() -> Parse:
    # SGLang imports torchvision for its vision models, and PyPI's build of that needs CUDA.
    import transformers  # noqa: F401

    for name in ("", ".transforms", ".transforms.functional", ".io"):
        sys.modules.setdefault(f"torchvision{name}", mock.MagicMock(__spec__=mock.MagicMock()))
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser(allow_abbrev=False)
    ServerArgs.add_cli_args(parser)
    return parser.parse_args


def router_parser(package: str) -> Parse:
    router_args = importlib.import_module(f"{package}.router_args").RouterArgs
    parser = argparse.ArgumentParser(allow_abbrev=False)
    router_args.add_cli_args(parser)
    return lambda words: router_args.from_cli_args(parser.parse_args(words))._validate_router_args()


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--berth", default="berth")
    distinct = dict.fromkeys(map(tuple, commands(arguments.parse_args().berth)))
    os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}
    parsers = {
        "vllm": (("vllm", "serve"), vllm_parser()),
        "sglang": (("python3", "-m", "sglang.launch_server"), sglang_parser()),
        "vllm-router": (("vllm-router",), router_parser("vllm_router")),
        "sglang-router": (("python3", "-m", "sglang_router.launch_router"), router_parser("sglang_router")),
    }
    accepted = 0
    for package, (program, parse) in parsers.items():
        own = [words for words in distinct if words[: len(program)] == program]
        for words in own:
            try:
                parse(list(words[len(program) :]))
                accepted += 1
            except (SystemExit, AssertionError, ValueError) as error:
                print(f"refused ({error!r}): {' '.join(words)}")
        print(f"{package} {importlib.metadata.version(package)}: {len(own)} commands")
    print(f"{accepted} of {len(distinct)} commands accepted")
    sys.exit(accepted != len(distinct))


if __name__ == "__main__":
    main()
