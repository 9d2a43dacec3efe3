#!/usr/bin/env bash
# Lays out the HTML reports, and drives the page of `berth ui`, in headless Chromium.
set -euo pipefail

if ! command -v chromium >/dev/null; then
  as_root=$([[ $EUID == 0 ]] || echo sudo)
  $as_root apt-get -qq -o Acquire::Retries=3 update
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=120 \
    install --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi

python -m pip install --quiet playwright
python -m pytest -q python/tests/test_reports.py python/tests/test_ui_page.py
