#!/usr/bin/env bash
# Takes the last commit as users would, from a git URL and from a `meson dist` archive, and builds the programs of this
# folder against it in every supported way. Each must learn its line. With ccache, the four builds cost two.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=$(realpath "$here/../..")
max_stripped_bytes=2000000

skip() { echo "skipped: $*" && exit 77; }
fail() { echo "$*" >&2 && exit 1; }
for tool in git cmake c++ meson pkg-config; do
    command -v $tool >/dev/null || skip "there is no $tool"
done
[[ -e $root/.git ]] || skip "this is no git checkout"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export TARRY_CACHE_DIR=$work/kernels

# Shows a command's output only if it fails.
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && fail "failed: $*"; }; }

# Runs the programs train-* of a folder, whose names end in the kind of library that they must have linked.
run_programs() {
    local program linked output
    for program in "$1"/train-*-{shared,static}; do
        [[ -f $program ]] || continue
        linked=static
        [[ $(readelf --dynamic "$program") != *'[libtarry.so.0]'* ]] || linked=shared
        [[ $program == *-$linked ]] || fail "$program has the $linked library"
        output=$("$program")
        [[ $output == 'y = 3.000 x + 2.000' ]] || fail "$program learnt $output"
        echo "$program trains"
    done
    [[ ${output:-} ]] || fail "$1 has no programs"
}

# install_from SOURCE: into SOURCE-prefix.
install_from() {
    quietly meson setup "$1/build" "$1" --prefix "$work/$1-prefix" --libdir lib \
        -Dtests=disabled -Dexamples=disabled -Dbench=disabled -Dpython=disabled
    quietly meson install -C "$1/build"
    quietly "$1-prefix/bin/tarry" info
}

check_library() {
    [[ $(readelf --dynamic "$1") == *'soname: [libtarry.so.0]'* ]] || fail "$1 lacks its soname"
    strip -o stripped.so "$1"
    local bytes
    bytes=$(stat --format %s stripped.so)
    ((bytes < max_stripped_bytes)) || fail "$1 has $bytes bytes, stripped"
    echo "$1 has $bytes bytes, stripped"
}

# shellcheck disable=SC2046,SC2086 # flags are words
through_pkg_config() {
    local compiler flags="-Wall -Wextra -Wpedantic -Werror" language
    mkdir "$1"
    for language in c cpp; do
        [[ $language == c ]] && compiler="cc -std=c11" || compiler="c++ -std=c++17"
        $compiler $flags "$here/train.$language" -o "$1/train-$language-shared" $(pkg-config --cflags --libs tarry)
        $compiler $flags "$here/train.$language" -o "$1/train-$language-static" \
            $(pkg-config --cflags --libs --static tarry | sed s/-ltarry/-l:libtarry.a/)
    done
    LD_LIBRARY_PATH=$(pkg-config --variable libdir tarry) run_programs "$1"
    echo 'int main(void) { ty_function_free(ty_onnx_load(".", 0)); }' |
        cc -include tarry/onnx.h -x c - -o "$1/links-onnx" $(pkg-config --cflags --libs tarry-onnx)
    if pkg-config --exists tarry-text; then
        echo 'int main(void) { ty_tokenizer_free(ty_tokenizer_load(".")); }' |
            cc -include tarry/text.h -x c - -o "$1/links-text" $(pkg-config --cflags --libs tarry-text)
    fi
    # MPI's library is there only where MPI is.
    pkg-config --exists tarry-mpi || return 0
    echo 'int main(void) { ty_group_free(ty_mpi_group_new(MPI_COMM_WORLD, NULL)); }' |
        cc -include tarry/mpi.h -x c - -o "$1/links-mpi" $(pkg-config --cflags --libs tarry-mpi)
}

through_cmake() {
    quietly cmake -S "$here" -B "$1" -DCMAKE_PREFIX_PATH="$2"
    quietly cmake --build "$1"
    run_programs "$1"
}

# through_meson FOLDER LIBRARY_KIND OPTION...
through_meson() {
    mkdir -p "$1"
    cp "$here"/{meson.build,train.c,train.cpp} "$1"
    quietly meson setup "$1/build" "$1" --default-library "$2" "${@:3}"
    quietly meson compile -C "$1/build"
    run_programs "$1/build"
}

# as_subproject FOLDER LIBRARY_KIND WRAP_LINE...
as_subproject() {
    mkdir -p "$1/subprojects"
    printf '%s\n' "${@:3}" "directory = $release" '[provide]' 'dependency_names = tarry' >"$1/subprojects/tarry.wrap"
    through_meson "$1" "$2" --force-fallback-for tarry
}

quietly git clone "file://$root" git
install_from git
quietly meson dist -C git/build --no-tests --formats gztar
mv git/build/meson-dist/tarry-*.tar.gz .
archive=$(echo "$work"/tarry-*.tar.gz)
release=$(basename "$archive" .tar.gz)
tar -xf "$archive" && mv "$release" archive
install_from archive

for source in git archive; do
    rm -rf $source
    check_library $source-prefix/lib/libtarry.so
    PKG_CONFIG_PATH=$work/$source-prefix/lib/pkgconfig through_pkg_config $source-pkg-config
    through_cmake $source-cmake "$work/$source-prefix"
done
through_meson git-meson shared --pkg-config-path "$work/git-prefix/lib/pkgconfig"
through_meson archive-meson static --pkg-config-path "$work/archive-prefix/lib/pkgconfig"
as_subproject git-subproject shared '[wrap-git]' "url = file://$root" 'revision = HEAD'
as_subproject archive-subproject static '[wrap-file]' "source_url = file://$archive" "source_filename = $release.tar.gz" \
    "source_hash = $(sha256sum <"$archive" | cut -d ' ' -f 1)"
