# The benchmark, on the public API.
