# Sourced by the other scripts: `use_environment TARGET` installs the checkout (such as ".[test]")
# into .venv, unless that is done, and puts it on PATH. Leaves the shell in the checkout.
# The tests get the versions of the lock file.

checkout="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
venv="${SCITFDS_VENV:-$checkout/.venv}"
lock="$checkout/requirements-lock.txt"
# Compiling only what is imported, once, is much quicker than compiling all that is installed.
unset PYTHONDONTWRITEBYTECODE
servers="$venv/servers"
PATH="$PATH:$servers/sbin:$servers/bin"

# The servers and the browser that some tests need, where there is a way to install them.
install_programs() {
  if ! hash nginx weed 2>/dev/null && hash micromamba 2>/dev/null; then
    micromamba create --yes --quiet --prefix "$servers" --override-channels \
      --channel conda-forge nginx seaweedfs >&2 || true
  fi
  for program in chromium nginx; do
    if ! hash "$program" 2>/dev/null && hash apt-get 2>/dev/null && ((EUID == 0)); then
      echo "Installing $program" >&2
      { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes \
        --no-install-recommends "$program"; } >/dev/null || true
    fi
  done
}

use_environment() {
  cd "$checkout"
  local stamp="$venv/installed-$({ echo "$PWD $1"; cat setup.py requirements-reader.txt "$lock"; } | cksum | cut -d' ' -f1)"
  [ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
  export PATH="$venv/bin:$PATH"
  if [ ! -e "$stamp" ]; then
    echo "Installing into $venv" >&2
    # By pip, which can be set up to find a CPU build of PyTorch: the default one is gigabytes.
    local torch="" pinned=(--quiet)
    if [[ $1 == *test* ]]; then
      pinned+=(--constraint "$lock")
      python -m pip install --quiet --no-compile --no-deps "$(grep -o 'torch==[0-9.]*' setup.py)" &
      torch=$!
    fi
    # uv takes seconds where pip takes minutes, but it does not read pip's configuration.
    local install=(uv pip install "${pinned[@]}" --python "$venv/bin/python" --editable)
    { python -m pip install "${pinned[@]}" uv && "${install[@]}" .; } ||
      install=(python -m pip install "${pinned[@]}" --editable)
    [ -z "$torch" ] || wait "$torch"
    "${install[@]}" "$1"
    touch "$stamp"
  fi
}
