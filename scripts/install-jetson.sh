#!/usr/bin/env bash
# Installs EchoSight as a service, or upgrades it. Settings, galleries and mission logs are kept.
set -euo pipefail
umask 022

usage() {
    cat <<USAGE
Usage: sudo $0 [--wheels DIR] [--cpu] [--python PATH] [--root DIR]

  --wheels DIR   Install from these wheels alone, with no network.
  --cpu          Leave out TensorRT and pycuda.
  --python PATH  The Python for which TensorRT is installed. By default, /usr/bin/python3.
  --root DIR     Put every file, user and group under this folder, to try the script out.
USAGE
}

fail() {
    echo "error: $*" >&2
    exit 2
}

checkout=$(realpath "$(dirname "$0")/..")
unit=$checkout/configs/echosight_configs/daemon/echosight.service
wheels='' root='' backend=tensorrt python=/usr/bin/python3
while (($#)); do
    case $1 in
    --wheels) wheels=$(realpath -e "${2:?needs a folder}"); shift ;;
    --python) python=${2:?needs a path}; shift ;;
    --root) root=$(realpath -e "${2:?needs a folder}"); shift ;;
    --cpu) backend=onnxruntime ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && fail "$1 is not an option" ;;
    esac
    shift
done
venv=$root/opt/echosight
PATH=$PATH:/usr/sbin:/sbin:/usr/local/cuda/bin

unit_setting() { sed -n "s/^$1=//p" "$unit"; }

check_the_board() {
    ((EUID == 0)) || fail "run this with sudo"
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "$python is not Python 3.10 or newer; EchoSight needs JetPack 6.1 or newer"
    "$python" -c 'import ensurepip' 2>/dev/null || fail "first run: sudo apt install python3-venv"
    [[ $backend == tensorrt ]] || return 0
    tensorrt=$("$python" -c 'import importlib.util as u; print(u.find_spec("tensorrt").origin)' \
        2>/dev/null) || fail "$python has no TensorRT; install nvidia-jetpack, or give --cpu"
    [[ -z $wheels${PIP_FIND_LINKS:-} ]] || return 0
    { command -v nvcc && command -v g++ && command -v "$python-config"; } >/dev/null ||
        fail "pycuda must be compiled; first run: sudo apt install nvidia-jetpack g++ python3-dev"
}

# The environment does not see the system's packages. If it did, JetPack's pip would compile
# pycuda against the system's numpy 1.21, and it would then fail to load under the newer one.
install_packages() {
    local pip=("$venv/bin/python" -m pip install --no-cache-dir) extras=mavlink source=$checkout
    local packages
    [[ -z $wheels ]] || { pip+=(--no-index --find-links "$wheels") && source=echosight; }
    "$python" -m venv "$venv"
    "${pip[@]}" --upgrade pip
    if [[ $backend == tensorrt ]]; then
        extras+=,tensorrt
        packages=$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')
        ln -sfT "$(dirname "$tensorrt")" "$packages/tensorrt"
        # An earlier install may have left one that cannot be loaded.
        "$venv/bin/python" -c 'import pycuda.driver' 2>/dev/null ||
            "$venv/bin/python" -m pip uninstall --quiet --yes pycuda
    fi
    # pip would keep a wheel of the same version number. onnx serves where onnxruntime cannot.
    [[ -z $wheels ]] || "${pip[@]}" --force-reinstall --no-deps echosight
    "${pip[@]}" "${source}[$extras]" onnx
    install -d "$root/usr/local/bin"
    ln -sfT "$venv/bin/echosight" "$root/usr/local/bin/echosight"
}

create_the_user() {
    local in_root=(${root:+--prefix "$root"}) groups group
    groups=$(unit_setting SupplementaryGroups)
    install -d "$root/etc"
    [[ -z $root ]] || touch "$root/etc/passwd" "$root/etc/group"
    for group in echosight $groups; do
        groupadd "${in_root[@]}" --system --force "$group"
    done
    grep -q '^echosight:' "$root/etc/passwd" ||
        useradd "${in_root[@]}" --system --gid echosight --no-create-home --no-log-init \
            --home-dir /var/lib/echosight --shell /usr/sbin/nologin echosight
    usermod "${in_root[@]}" --append --groups "${groups// /,}" echosight
    uid=$(awk -F: '$1 == "echosight" { print $3 }' "$root/etc/passwd")
    gid=$(awk -F: '$1 == "echosight" { print $3 }' "$root/etc/group")
    gids=$(awk -F: '$4 ~ /(^|,)echosight(,|$)/ { print $3 }' "$root/etc/group" | paste -sd,)
    install -d -o "$uid" -g "$gid" -m 0750 "$root/var/lib/echosight" "$root/var/cache/echosight"
}

install_the_unit() {
    [[ -e $root/etc/echosight.toml ]] ||
        echo '# Settings are in docs/daemon.md. Name a gallery here: gallery = "/etc/my.gallery"' \
            >"$root/etc/echosight.toml"
    install -D --compare --backup=numbered -m 0644 "$unit" \
        "$root/etc/systemd/system/echosight.service"
    systemctl ${root:+--root "$root"} enable echosight.service
}

# With the service's own caches, so that its first start finds kernels and engines ready.
test_as_the_service() {
    local variables
    mapfile -t variables < <(unit_setting Environment)
    echo "Testing as the user echosight. The first time, compiling takes several minutes."
    cd /
    setpriv --reuid "$uid" --regid "$gid" --groups "$gids" --no-new-privs \
        env -i PATH="$PATH" HOME="$root/var/lib/echosight" "${variables[@]/=\//=$root/}" \
        ${LD_LIBRARY_PATH:+"LD_LIBRARY_PATH=$LD_LIBRARY_PATH"} \
        "$venv/bin/echosight" selftest --backend "$backend"
}

check_the_board
install_packages
create_the_user
install_the_unit
test_as_the_service
echo "Installed. Edit /etc/echosight.toml, then run: sudo systemctl restart echosight"
