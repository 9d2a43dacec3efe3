#!/usr/bin/env bash
# Runs sound, calibrate and replay against a real llama.cpp.
set -euo pipefail

. .ci/llama.sh
llama_install
trap llama_stop EXIT
llama_start -c 2048 -np 4
BERTH_TEST_LLAMA_URL=$LLAMA_URL python -m pytest -q python/tests/test_live_server.py
