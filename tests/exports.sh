#!/usr/bin/env bash
# The functions that the headers declare are those in exports.txt, and the libraries define them and no other global
# name. So a released function cannot go unnoticed.
#
#   exports.sh SHARED STATIC    checks that
#   exports.sh --update         adds the headers' new functions to the list
set -euo pipefail
export LC_ALL=C
tests=$(dirname "$0")
list=$tests/exports.txt

declared() {
    cat "$tests"/../include/tarry/*.h | tr '\n' ' ' | grep -oE 'TY_API [^(;#]*\bty_\w+\(' | grep -oE 'ty_\w+\($' |
        tr -d '(' | sort -u
}
# Names that begin with an underscore are the toolchain's.
defined() { nm --defined-only --extern-only "$@" | awk 'NF == 3 && $3 !~ /^_/ { print $3 }' | sort -u; }

if [[ $1 == --update ]]; then
    declared | sort -u -o "$list" "$list" -
    exit
fi

# differences WHERE: compares the names on stdin with the list.
differences() {
    comm -3 <(sort "$list") - |
        awk -v where="$1" '{ print $1, /^\t/ ? "is in " where ", but not in the list" : "is missing from " where }'
}

report=$(
    declared | differences "the headers"
    defined --dynamic "$1" | differences "the shared library"
    defined "$2" | differences "the static library"
)
[[ -z $report ]] || { printf '%s\n' "$report" "tests/exports.sh --update lists new public functions." && exit 1; }
