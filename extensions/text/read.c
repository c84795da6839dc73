/* The top of tokenizer.json, and its parts that lay out ids. */
#include "read.h"

static void read_added_token(job *j, ty_tokenizer *t, json_t *object) {
    section s = section_open(j, "added token", object);
    added_token a = {.content = pool_copy(j, &t->memory, take_text(&s, "content", NULL))};
    a.id = (int32_t)take_count(&s, "id", NONE, MAX_TOKENS - 1);
    a.special = take_bool(&s, "special", false);
    a.normalized = take_bool(&s, "normalized", !a.special);
    a.single_word = take_bool(&s, "single_word", false);
    a.lstrip = take_bool(&s, "lstrip", false);
    a.rstrip = take_bool(&s, "rstrip", false);
    if (take_bool(&s, "control", false)) REFUSE(j, "the setting \"control\" of the added token is not supported");
    PASS_OVER(&s, "__type");
    if (section_close(&s) && a.content.length > 0) (void)PUSH(j, &t->added, a);
}

static void add_item(job *j, template *out, int32_t text, int32_t id, int32_t type_id) {
    if (out->count < MAX_TEMPLATE)
        out->at[out->count++] = (struct template_item){text, id, type_id};
    else
        REFUSE(j, "the post_processor's template is longer than the limit of %d tokens", MAX_TEMPLATE);
}

static int32_t id_of(job *j, const json_t *value) {
    json_int_t id = json_integer_value(value);
    if (json_is_integer(value) && id >= 0 && id < MAX_TOKENS) return (int32_t)id;
    REFUSE(j, "the post_processor's ids must be integers from 0 to %d", MAX_TOKENS - 1);
    return 0;
}

static void add_ids(job *j, template *out, const json_t *ids, int32_t type_id) {
    for (size_t i = 0; i < json_array_size(ids) && job_ok(j); i++)
        add_item(j, out, NONE, id_of(j, json_array_get(ids, i)), type_id);
}

/* Version 1 has {"Sequence": {"id": "A"}} and {"SpecialToken": {"id": NAME}}; version 2, {"seq": "A"} and {"ids": []}.
 */
static void read_template_item(job *j, json_t *object, json_t *special_tokens, int32_t texts, template *out) {
    bool is_text = json_object_get(object, "Sequence") || json_object_get(object, "seq");
    bool is_flat = json_object_get(object, "seq") || json_object_get(object, "ids");
    section outer = section_open(j, "template", object), s = outer;
    if (!is_flat)
        s = section_open(j, "template", need_of_type(&outer, is_text ? "Sequence" : "SpecialToken", JSON_OBJECT));
    int32_t type_id = (int32_t)take_count(&s, "type_id", 0, INT32_MAX);
    if (is_text) {
        int32_t text = TAKE_CHOICE(&s, is_flat ? "seq" : "id", REQUIRED, "A", "B");
        if (text >= texts) REFUSE(j, "the template for a single text mentions a second");
        add_item(j, out, text, NONE, type_id);
    } else if (is_flat) {
        add_ids(j, out, need_of_type(&s, "ids", JSON_ARRAY), type_id);
    } else {
        span name = take_text(&s, "id", NULL);
        const json_t *ids = json_object_get(json_object_get(special_tokens, name.at), "ids");
        if (!json_is_array(ids)) REFUSE(j, "the template's special token \"%.*s\" has no ids", QUOTED(name));
        add_ids(j, out, ids, type_id);
    }
    if (section_close(&s) && !is_flat) section_close(&outer);
}

static void read_templates(section *s, template *out) {
    json_t *special_tokens = take(s, "special_tokens");
    for (int32_t texts = 1; texts <= 2; texts++) {
        json_t *items = need_of_type(s, texts == 1 ? "single" : "pair", JSON_ARRAY);
        for (size_t i = 0; i < json_array_size(items) && job_ok(s->job); i++)
            read_template_item(s->job, json_array_get(items, i), special_tokens, texts, &out[texts - 1]);
    }
}

/* BERT's is [CLS] A [SEP] B [SEP], with type 1 from B on. RoBERTa's is <s> A </s> </s> B </s>, all of type 0. */
static void read_fixed_templates(section *s, bool is_roberta, template *out) {
    job *j = s->job;
    int32_t start = id_of(j, json_array_get(need_of_type(s, "cls", JSON_ARRAY), 1));
    int32_t end = id_of(j, json_array_get(need_of_type(s, "sep", JSON_ARRAY), 1));
    out[1] = out[0] = (template){{{NONE, start, 0}, {0, NONE, 0}, {NONE, end, 0}}, 3};
    if (is_roberta) add_item(j, &out[1], NONE, end, 0);
    add_item(j, &out[1], 1, NONE, !is_roberta);
    add_item(j, &out[1], NONE, end, !is_roberta);
}

static void read_post_processor(job *j, ty_tokenizer *t, json_t *object, bool *has_template) {
    enum { SEQUENCE, BYTE_LEVEL, TEMPLATE, BERT, ROBERTA };
    section s = section_open(j, "post_processor", object);
    int type = TAKE_CHOICE(&s, "type", REQUIRED, "Sequence", "ByteLevel", "TemplateProcessing", "BertProcessing",
                           "RobertaProcessing");
    /* These only move the offsets of tokens in the text. */
    if (type == BYTE_LEVEL || type == ROBERTA) PASS_OVER(&s, "add_prefix_space", "trim_offsets", "use_regex");
    if (type == SEQUENCE) {
        json_t *list = need_of_type(&s, "processors", JSON_ARRAY);
        for (size_t i = 0; i < json_array_size(list) && job_ok(j); i++)
            read_post_processor(j, t, json_array_get(list, i), has_template);
    } else if (type != BYTE_LEVEL) {
        if (*has_template) REFUSE(j, "a post_processor that adds special tokens twice is not supported");
        *has_template = true;
        t->templates[0].count = t->templates[1].count = 0;
        if (type == TEMPLATE)
            read_templates(&s, t->templates);
        else
            read_fixed_templates(&s, type == ROBERTA, t->templates);
    }
    section_close(&s);
}

static void read_truncation(job *j, truncation *out, json_t *object) {
    section s = section_open(j, "truncation", object);
    out->max_length = take_count(&s, "max_length", REQUIRED, INT64_MAX);
    out->strategy = TAKE_CHOICE(&s, "strategy", LONGEST_FIRST, "LongestFirst", "OnlyFirst", "OnlySecond");
    out->left = TAKE_CHOICE(&s, "direction", 0, "Right", "Left");
    PASS_OVER(&s, "stride"); /* the overlap of the windows that are cut off */
    section_close(&s);
}

static void read_padding(job *j, padding *out, json_t *object) {
    section s = section_open(j, "padding", object);
    if (json_is_object(json_object_get(object, "strategy"))) {
        section fixed = section_open(j, "padding's strategy", take(&s, "strategy"));
        out->length = (size_t)take_count(&fixed, "Fixed", REQUIRED, MAX_PADDING);
        section_close(&fixed);
    } else {
        TAKE_CHOICE(&s, "strategy", 0, "BatchLongest");
    }
    out->multiple = (size_t)take_count(&s, "pad_to_multiple_of", 0, MAX_PADDING);
    out->id = (int32_t)take_count(&s, "pad_id", 0, MAX_TOKENS - 1);
    out->type_id = (int32_t)take_count(&s, "pad_type_id", 0, INT32_MAX);
    out->left = TAKE_CHOICE(&s, "direction", 0, "Right", "Left");
    PASS_OVER(&s, "pad_token");
    section_close(&s);
}

ty_tokenizer *read_tokenizer(job *j, json_t *root) {
    ty_tokenizer *t = job_ok(j) ? tokenizer_begin(j) : NULL;
    if (!t) return NULL;
    section s = section_open(j, "tokenizer", root);
    if (!json_object_get(root, "model")) REFUSE(j, "it has no \"model\", so it is not a tokenizer.json");
    TAKE_CHOICE(&s, "version", 0, "1.0", "2.0");
    PASS_OVER(&s, "role_to_token"); /* which tokens a model calls its first, its last and so on */
    json_t *part;
    if ((part = take(&s, "normalizer"))) read_normalizer(j, t, part);
    if ((part = take(&s, "piece_normalizer"))) read_piece_normalizer(j, t, part);
    if ((part = take(&s, "pre_tokenizer"))) read_pre_tokenizer(j, t, part);
    if ((part = take(&s, "post_processor"))) read_post_processor(j, t, part, &(bool){false});
    if ((part = take(&s, "truncation"))) read_truncation(j, &t->truncation, part);
    if ((part = take(&s, "padding"))) read_padding(j, &t->padding, part);
    if ((part = take(&s, "decoder")))
        read_decoder(j, t, part);
    else
        t->decoder[t->stage_count++].kind = STAGE_SEPARATE;
    if ((part = take(&s, "added_tokens")) && !json_is_array(part)) REFUSE(j, "the added_tokens must be a list");
    for (size_t i = 0; i < json_array_size(part) && job_ok(j); i++) read_added_token(j, t, json_array_get(part, i));
    if ((part = need_of_type(&s, "model", JSON_OBJECT)) && section_close(&s)) read_model(j, t, part);
    return tokenizer_finish(j, t);
}
