# Each example is one executable on the public API.
