# shellcheck shell=bash
# What the scripts share. It leaves the shell in the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
# shellcheck disable=SC2034 # for the scripts that source this
build=${TARRY_BUILD_DIR:-build}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tarry

say() { echo "$(basename "$0"): $*" >&2; }
have() { command -v "$1" >/dev/null; }
installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# For downloads, which can break off.
retry() { "$@" || { sleep 5 && "$@"; } || { sleep 30 && "$@"; }; }

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Acquire::Retries=5)
    command+=("$@")
    if ((EUID == 0)); then
        "${command[@]}" >&2
    elif have sudo; then
        sudo "${command[@]}" >&2
    else
        say "there is no sudo here; as root, run: apt-get $*"
        return 1
    fi
}

# A list that fails to update may still serve, so only the install decides.
apt_update_once() {
    [[ ${apt_updated:-} ]] || apt_get update || true
    apt_updated=yes
}

# Installs those of the Debian packages that are missing. On other systems the build says what it lacks.
need_packages() {
    have apt-get || return 0
    local package missing=()
    for package; do
        installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    say "installing ${missing[*]}"
    apt_update_once
    apt_get install --no-install-recommends "${missing[@]}"
}

# need_venv NAME REQUIREMENT...: makes $cache/NAME a Python environment with these packages.
need_venv() (
    venv=$cache/$1
    shift
    mkdir -p "$venv"
    # Tests that run side by side may ask for the same one.
    exec 9<"$venv"
    flock 9
    [[ $(cat "$venv/requirements" 2>/dev/null) != "$*" ]] || exit 0
    say "installing $* into $venv"
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv" || exit
    retry "$venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || exit
    echo "$*" >"$venv/requirements"
)

meson_is_recent() { have meson && [[ $(meson --version) != 0.* ]]; }

need_meson() {
    have ninja || need_packages ninja-build
    have meson || need_packages meson
    meson_is_recent && return
    need_venv meson 'meson>=1.0'
    PATH=$cache/meson/bin:$PATH
}

# Without LLVM everything still works, on the interpreter.
need_llvm() {
    have apt-get || return 0
    local version
    for version in {19..30}; do
        installed "llvm-$version-dev" && return
    done
    apt_update_once
    for version in {19..30}; do
        apt-cache show "llvm-$version-dev" &>/dev/null && need_packages "llvm-$version-dev" && return
    done
    say "apt offers no LLVM 19 or later here (apt.llvm.org does), so only the much slower interpreter may be built"
}

# unpack_llvm VERSION: puts that LLVM in the cache, and prints the folder of its llvm-config-VERSION. Installed, it would
# become the one that every build on the machine picks.
unpack_llvm() {
    local folder=$cache/llvm-$1
    [[ -x $folder/usr/bin/llvm-config-$1 ]] || unpack_debian_llvm "$1" "$folder" || unpack_conda_llvm "$1" "$folder" ||
        return
    echo "$folder/usr/bin"
}

unpack_debian_llvm() (
    have apt-get && apt_update_once && apt-cache show "llvm-$1-dev" &>/dev/null || exit
    say "unpacking LLVM $1 into $2"
    mkdir -p "$2" && cd "$2" || exit
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "libllvm$1" "llvm-$1-dev" "llvm-$1" >&2 || exit
    # llvm-config comes last, since it stands for the whole.
    for archive in "libllvm$1"_*.deb "llvm-$1-dev"_*.deb "llvm-$1"_*.deb; do
        dpkg-deb --extract "$archive" . && rm "$archive" || exit
    done
)

unpack_conda_llvm() {
    have micromamba && micromamba create --quiet --yes --prefix "$2/usr" --channel conda-forge "llvmdev=$1" >&2 &&
        ln -sf llvm-config "$2/usr/bin/llvm-config-$1"
}

need_build_tools() {
    have cc || need_packages gcc
    have python3 || need_packages python3
    have pkg-config || need_packages pkg-config
    need_packages libc6-dev binutils libcmocka-dev libjansson-dev libpcre2-dev libstb-dev libutf8proc-dev zlib1g-dev
    need_meson
    need_llvm
}

# configure FOLDER [OPTION...]: sets up a build folder, and shows Meson's output only if that fails.
configure() {
    local output again=()
    [[ -f $1/build.ninja ]] && again=(--reconfigure)
    output=$(meson setup "${again[@]}" "$@" 2>&1) && return
    echo "$output" >&2
    return 1
}
