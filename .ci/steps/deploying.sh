#!/usr/bin/env bash
# Has a real Kubernetes API server, Docker Compose and Prometheus judge every kind of file that `berth deploy` writes.
set -euo pipefail

install() {
  local prefix=$CI_TOOLS/$1
  shift
  if [[ ! -e $prefix.done ]]; then
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" -c conda-forge "$@"
    touch "$prefix.done"
  fi
  PATH=$PATH:$prefix/bin
}
install kubernetes kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 docker-compose=5.5.1
install prometheus prometheus=2.34.0

BERTH_CRDS=${BERTH_SHARED:-../shared}/samples/crds python -m pytest -q .ci/test_manifests.py
