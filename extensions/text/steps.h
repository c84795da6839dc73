/* Normalisers and pre-tokenisers are all sequences of a few kinds of step, each of which rewrites a piece of text or
 * splits it. Decoders use the rewrites too. */
#ifndef TARRY_TEXT_STEPS_H
#define TARRY_TEXT_STEPS_H

#include "characters.h"
#include "pattern.h"

enum { MAX_STEPS = 64 };

typedef enum step_kind {
    STEP_REPLACE,  /* each match of `pattern` by `content` */
    STEP_SURROUND, /* each match with `content` */
    STEP_PREPEND,  /* `content` */
    STEP_NORMAL_FORM,
    STEP_LOWERCASE,
    STEP_CHARSMAP,
    STEP_SPELL_BYTES,
    STEP_SPLIT /* at the matches of `pattern` */
} step_kind;

/* What becomes of the delimiters in "a--b". */
typedef enum split_behavior {
    SPLIT_REMOVED,              /* a b */
    SPLIT_ISOLATED,             /* a - - b */
    SPLIT_MERGED_WITH_PREVIOUS, /* a- - b */
    SPLIT_MERGED_WITH_NEXT,     /* a - -b */
    SPLIT_CONTIGUOUS            /* a -- b */
} split_behavior;

typedef struct step {
    step_kind kind;
    pattern *pattern;
    span content;
    bool keeps_first;                /* of REPLACE: a piece that loses its start is still the first */
    bool unless_present, only_first; /* of PREPEND */
    bool compatibility, compose;     /* of NORMAL_FORM */
    charsmap charsmap;
    split_behavior behavior;
    bool invert; /* the delimiters are what lies between the matches */
} step;

typedef struct step_list {
    step at[MAX_STEPS];
    size_t count;
} step_list;

typedef struct piece {
    span text;
    bool first; /* it starts with the first character of the caller's text */
} piece;

/* What the steps of one call share. */
typedef struct rewriter {
    job *job;
    matcher matcher;
    size_t budget; /* the bytes that they may yet write: a few steps could otherwise make any text astronomical */
} rewriter;

/* Adds to the budget what an input of that length deserves. */
static inline void rewriter_allow(rewriter *r, size_t bytes) { r->budget += 256 * bytes + 4096; }

/* Applies any step but a split. The piece is then in `out`, unless it did not change. */
bool step_rewrite(rewriter *r, const step *s, piece *p, buffer *out);

/* Runs a list of steps, and hands `sink` each piece that is left and not empty. */
typedef struct walk {
    rewriter *rewriter;
    const step_list *steps;
    bool (*sink)(void *user, piece p);
    void *user;
    buffer outputs[MAX_STEPS];
} walk;

bool walk_run(walk *w, piece p);
void walk_free(walk *w);

#endif
