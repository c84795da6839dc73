#!/usr/bin/env bash
# static_llvm.sh LIBTARRY: a program may link an older LLVM statically, and export its names without versions.
set -euo pipefail
here=$(dirname "$0")
library=$(realpath "$1")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

for version in {11..18}; do
    flags=$("llvm-config-$version" --link-static --ldflags --libs x86codegen 2>/dev/null) && break
done
[[ $flags ]] || { echo "skipped: there are no archives of an LLVM before 19" && exit 77; }
# shellcheck disable=SC2086 # several flags
cc -I"$here/../../include" "$here/static_llvm.c" -rdynamic $flags -lstdc++ -lm -lz -ltinfo "$library" \
    -Wl,-rpath,"$(dirname "$library")" -o "$folder/program"
BACKEND=llvm TARRY_CACHE_DIR='' "$folder/program"
