/* The marks of a saved function in a safetensors file's metadata; see docs/reference/function-format.md. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_SAVED_H
#define TARRY_FRONTEND_FORMATS_SAVED_SAVED_H

#define SAVED_VERSION_KEY "tarry.function"
#define SAVED_GRAPH_KEY "tarry.graph"
#define SAVED_VERSION "1"

#endif
