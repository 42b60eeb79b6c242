#!/usr/bin/env bash
# Makes .venv, or brings it up to date: Python 3.7 with TensorFlow 1.15 or, where that cannot be had, a later Python
# with TensorFlow 2.15. Arguments name further extras of setup.py: dev, horovod. Work that is already done is skipped,
# and work that was cut short is done again.
set -u -o pipefail

checkout=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
venv=$checkout/.venv
log=$venv.log
unfinished=$venv.unfinished
wheels=${XDG_CACHE_HOME:-$HOME/.cache}/tf-ascend
recipe=$(cksum <"$checkout/setup.py")
unset PYTHONPATH PYTHONHOME  # pip must not count packages that .venv will not have.

fail() {
    echo "tf-ascend: $*" >&2
    exit 2
}

quietly() { "$@" >>"$log" 2>&1; }
pip() { quietly "$venv/bin/python" -m pip --disable-pip-version-check "$@"; }
is_python() { [[ $("$1" -c 'import sys; print(sys.version_info[:2])' 2>/dev/null) == "(${2/./, })" ]]; }
is_installed() { [[ -x $venv/bin/python && $(cat "$venv/installed-$1" 2>/dev/null) == "$recipe" ]]; }

from_installed_python() {
    local version python
    for version in "$@"; do
        for python in "python$version" python3 "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
            is_python "$python" "$version" && quietly "$python" -m venv --clear "$venv" && return
        done
    done
    return 1
}

from_conda() {
    local tool
    for tool in micromamba mamba conda; do
        rm -rf "$venv"
        quietly "$tool" create -y -p "$venv" --override-channels -c conda-forge "python=$1" pip && return
    done
    return 1
}

# With nothing but pip, py-rattler can still fetch a Python from conda-forge.
from_rattler() (
    scratch=$(mktemp -d) || exit
    trap 'rm -rf "$scratch"' EXIT
    rm -rf "$venv"
    python=python3
    quietly python3 -m venv "$scratch/venv" && python=$scratch/venv/bin/python
    quietly "$python" -m pip install --target "$scratch/lib" py-rattler &&
        PYTHONPATH=$scratch/lib quietly "$python" - "$venv" "$1" <<'PYTHON'
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main():
    wanted = ["python %s.*" % sys.argv[2], "pip"]
    records = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(records, sys.argv[1], show_progress=False)

asyncio.run(main())
os._exit(0)  # Its threads can crash an interpreter that is shutting down.
PYTHON
)

# from_anywhere VERSION...: takes any of these Pythons that is installed, or fetches the first.
from_anywhere() { from_installed_python "$@" || from_conda "$1" || from_rattler "$1"; }

is_usable() {
    [[ ! -e $unfinished ]] || return
    is_python "$venv/bin/python" 3.7 || { [[ -e $venv/installed-tensorflow ]] && quietly "$venv/bin/python" -c ''; }
}

create() {
    [[ ! -e $venv || -e $unfinished || -e $venv/installed-tensorflow ]] ||
        fail "$venv is not a Python 3.7 environment, and was not made by this script. Move it away."
    touch "$unfinished"
    [[ $(uname -m) == x86_64 ]] && from_anywhere 3.7 && return
    from_anywhere 3.11 3.10 3.9 ||
        fail "TensorFlow 1.15 needs Python 3.7 on x86-64, and 2.15 needs 3.9 to 3.11. Neither is here or could be" \
            "fetched (see $log). Install one, or name a Python that has TensorFlow in TF_ASCEND_PYTHON."
}

# Horovod is compiled against the installed TensorFlow. That takes minutes, so the wheel is kept for other checkouts.
install_horovod() {
    local folder=$wheels/horovod-tf1.15.5
    is_python "$venv/bin/python" 3.7 || folder=$wheels/horovod-tf2.15.1-$("$venv/bin/python" -V | tr -d ' ')
    if ! compgen -G "$folder/horovod-*.whl" >/dev/null; then
        command -v g++ >/dev/null && command -v make >/dev/null ||
            fail "several ranks without NPUs need Horovod, and building it needs g++ and make. Install them."
        echo "tf-ascend: building Horovod, once; this takes a few minutes" >&2
        command -v cmake >/dev/null && cmake --version | grep -q 'version 3' || pip install 'cmake<4' || return
        PATH=$venv/bin:$PATH MAKEFLAGS=-j$(nproc 2>/dev/null || echo 2) HOROVOD_WITH_TENSORFLOW=1 \
            HOROVOD_WITH_GLOO=1 HOROVOD_WITHOUT_MPI=1 HOROVOD_WITHOUT_PYTORCH=1 HOROVOD_WITHOUT_MXNET=1 \
            pip wheel --no-deps --no-build-isolation --no-cache-dir --wheel-dir "$folder" horovod==0.28.1 || return
    fi
    pip install "$folder"/horovod-*.whl
}

install_extra() {
    case $1 in
        horovod) install_horovod ;;
        *) pip install --upgrade pip wheel packaging && pip install --editable "$checkout[tensorflow,$1]" ;;
    esac
}

for extra in tensorflow "$@"; do
    is_installed "$extra" && continue
    { exec 9>>"$log"; } 2>/dev/null ||
        fail "cannot write in $checkout to make .venv. Name a Python that has TensorFlow in TF_ASCEND_PYTHON."
    flock 9 2>/dev/null  # Another launcher may be at the same work.
    is_installed "$extra" && continue
    is_usable || create
    echo "tf-ascend: installing the extra '$extra' in $venv" >&2
    install_extra "$extra" ||
        fail "the extra '$extra' could not be installed (see $log). Fix that, or set TF_ASCEND_PYTHON."
    echo "$recipe" >"$venv/installed-$extra"
    rm -f "$unfinished"  # Only now, so that a day without the network does not leave 2.15 where 1.15 can be had.
done
