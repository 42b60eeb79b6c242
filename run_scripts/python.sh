# Sourced by every launcher. Sets $PYTHON to a Python with TensorFlow, and puts this checkout on PYTHONPATH.
#
#     source python.sh                  # enough to train
#     extra=horovod source python.sh    # or extra=dev: also what that extra of setup.py adds
#
# Packages are only ever installed in .venv: never on an Ascend machine, and never in TF_ASCEND_PYTHON.

checkout=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
    echo "tf-ascend: $*" >&2
    exit 2
}

# CANN's scripts read unset variables and run commands that may fail, so the caller's -e and -u are lifted.
load_cann() {
    local options=$- base script
    set +eu
    for base in "$HOME/Ascend" /usr/local/Ascend; do
        for script in "$base"/{cann,ascend-toolkit,nnae,cann-*}/set_env.sh; do
            [[ -z $ASCEND_OPP_PATH && -r $script ]] && source "$script"
        done
        if [[ $PYTHONPATH == *tfplugin* ]]; then
            continue
        elif compgen -G "$base/tfplugin/npu_[bd]*" >/dev/null; then  # From CANN 8 on: a wheel, and no script.
            export PYTHONPATH=$base/tfplugin${PYTHONPATH:+:$PYTHONPATH}
        elif [[ -r $base/tfplugin/set_env.sh ]]; then
            source "$base/tfplugin/set_env.sh"
        fi
    done
    [[ $options != *e* ]] || set -e
    [[ $options != *u* ]] || set -u
}

# suits PYTHON [MODULE...]: is it 3.7 or later, with a TensorFlow that can load, and these modules? Sets $tensorflow.
# Importing TensorFlow would take seconds. Each candidate is really run, since pyenv's shims may lead nowhere.
suits() {
    tensorflow=$("$1" - "${@:2}" 2>/dev/null <<'PYTHON'
import os, re, sys
from importlib.util import find_spec
from google.protobuf import __version__ as protobuf

names = " ".join(os.listdir(os.path.dirname(os.path.dirname(find_spec("tensorflow").origin))))
version = re.search(r"tensorflow(?:_[cg]pu|_cpu_aws|_macos)?-(1\.15|2\.6|2\.15)\.", names).group(1)
loads = protobuf.startswith("3.") or os.environ.get("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") == "python"
if sys.version_info >= (3, 7) and (loads or version == "2.15") and all(map(find_spec, sys.argv[1:])):
    print(version)
PYTHON
    ) && [[ $tensorflow == [12].* ]]
}

# first_suiting VERSION [MODULE...]: sets $PYTHON to the first Python at hand that suits, with that TensorFlow.
first_suiting() {
    for PYTHON in python3 python python3.7 /usr/local/python3.[7-9]*/bin/python3 "$checkout/.venv/bin/python"; do
        suits "$PYTHON" "${@:2}" && [[ $tensorflow == "$1" ]] && return
    done
    return 1
}

# TensorFlow 1.15 is the first choice. It can be installed only on x86-64.
find_installed() { first_suiting 1.15 "$@" || { [[ $(uname -m) != x86_64 ]] && first_suiting 2.15 "$@"; }; }

choose_python() {
    local extra=${extra:-} modules=()
    [[ $extra != horovod || ! " $* " =~ \ (-h|--help|--cards[=\ ]1)\  ]] || extra=  # Not worth minutes of building.
    case $extra in
        horovod) modules=(horovod) ;;
        dev) modules=(pytest xdist hypothesis mock libcst tqdm PIL obs skimage keras) ;;
    esac
    if [[ -n ${TF_ASCEND_PYTHON:-} ]]; then
        PYTHON=$TF_ASCEND_PYTHON
        suits "$PYTHON" || fail "TF_ASCEND_PYTHON ($PYTHON) is not a Python with TensorFlow 1.15 or 2.6.5 (and" \
            "protobuf<3.21), or 2.15. Name one that is, or unset it to have one set up."
        return
    elif first_suiting 1.15 npu_bridge || first_suiting 2.6 npu_device; then
        return
    elif [[ ${TF_ASCEND_BACKEND:-auto} == auto ]] && compgen -G '/dev/davinci[0-9]*' >/dev/null; then
        fail "this machine has NPUs, but no Python on PATH has TensorFlow 1.15 with npu_bridge, or 2.6.5 with" \
            "npu_device. Install CANN's TensorFlow plugin, or name the right Python in TF_ASCEND_PYTHON."
    elif [[ -e $checkout/.venv/installed-tensorflow ]] || ! find_installed ${modules[@]+"${modules[@]}"}; then
        bash "$checkout/run_scripts/make_venv.sh" ${extra:+"$extra"} || exit
        PYTHON=$checkout/.venv/bin/python
        suits "$PYTHON" || fail "$checkout/.venv has no TensorFlow that can load. Delete the folder, and try again."
    fi
    [[ $tensorflow == 1.15 ]] ||
        echo "tf-ascend: TensorFlow 1.15 could not be had on this machine, so $PYTHON has $tensorflow instead." >&2
}

load_cann
choose_python "$@"
export PYTHONPATH=$checkout${PYTHONPATH:+:$PYTHONPATH}
