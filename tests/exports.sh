#!/usr/bin/env bash
# Usage: exports.sh SHARED STATIC HEADERS. Both libraries define the functions that the headers declare, and no other
# global name.
set -euo pipefail

declared=$(cat "$3"/*.h | tr '\n' ' ' | grep -oE 'TY_API [^(;#]*\bty_\w+\(' | grep -oE 'ty_\w+\($' | tr -d '(' | sort -u)
defined() { nm --defined-only --extern-only "$@" | awk 'NF == 3 && $3 !~ /^_/ { print $3 }' | sort -u; }

diff <(echo "$declared") <(defined --dynamic "$1")
diff <(echo "$declared") <(defined "$2")
