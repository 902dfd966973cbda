#!/usr/bin/env bash
# Install pinned private copies of the peers into .peers/, or $AGENTTEST_PEERS_DIR. What is there is skipped.
# No peer and no npm install script is run. Needs micromamba, and Python 3.11 or later as $PYTHON.
set -euo pipefail
folder=${AGENTTEST_PEERS_DIR:-$(dirname "$0")/../.peers}
mkdir -p "$folder"
cd "$folder"

NODE=26.10.0
PROMPTFOO=0.126.0
PYTEST=pytest==9.2.0

venv() {
  local name=$1 pin package
  shift
  for pin; do
    package=${pin%%=*}
    if ! compgen -G "$name/lib/python*/site-packages/${package//-/_}-${pin##*==}.dist-info" >/dev/null; then
      echo "Installing $*"
      "${PYTHON:-python3}" -m venv "$name"
      "$name/bin/python" -m pip install --quiet --disable-pip-version-check "$@" 2>&1 | sed '/^WARNING/d'
      return
    fi
  done
}

promptfoo() {
  if [ ! -x node/bin/node ]; then
    command -v micromamba >/dev/null || { echo "Install micromamba: it fetches Node from conda-forge." >&2; exit 2; }
    echo "Installing Node $NODE"
    micromamba create --quiet --yes --prefix "$PWD/node" --override-channels --channel conda-forge "nodejs=$NODE"
  fi
  if ! grep -qs "\"version\": \"$PROMPTFOO\"" npm/node_modules/promptfoo/package.json; then
    echo "Installing promptfoo@$PROMPTFOO"
    mkdir -p npm
    PATH="$PWD/node/bin:$PATH" npm install --prefix npm --ignore-scripts --save-exact --no-audit --no-fund --loglevel error "promptfoo@$PROMPTFOO"
  fi
}

promptfoo &
# One environment each, so that no pytest pays for loading another tool's plugins.
venv pytest "$PYTEST" pytest-xdist==3.9.0
venv evalview evalview==0.8.1
venv inspect inspect-ai==0.3.298
venv vcr "$PYTEST" vcrpy==9.4.2 openai==3.76.1
wait $!
