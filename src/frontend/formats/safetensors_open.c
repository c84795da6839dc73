/* From a path to the files behind it: one file, the shards that an index lists, or a model's folder with either. */
#include "frontend/formats/safetensors.h"

#include "frontend/formats/document.h"
#include "frontend/formats/file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Valid until the file is freed; NULL when memory runs out. */
static const char *join_path(ty_safetensors *file, const char *folder, size_t folder_length, const char *name) {
    size_t size = folder_length + strlen(name) + 2;
    char *path = ARENA_NEW(&file->strings, char, size);
    bool separate = folder_length > 0 && folder[folder_length - 1] != '/';
    if (path) snprintf(path, size, "%.*s%s%s", (int)folder_length, folder, separate ? "/" : "", name);
    return path;
}

/* An index may come from anyone, so it cannot lead out of its folder. */
static bool stays_in_folder(const char *name) {
    return name[0] && name[0] != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../");
}

static json_t *read_index(const char *path) {
    buffer *mapping = file_map(path);
    if (!mapping) return NULL;
    const char *bytes = mapping->data;
    size_t mark = mapping->bytes >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_t *index = NULL;
    if (mapping->bytes > mark && document_may_begin(bytes[mark]))
        index = document_parse(bytes + mark, mapping->bytes - mark, "it");
    else
        file_refuse_kind(mapping, "an index of safetensors files");
    buffer_release(mapping);
    return index;
}

/* Fills `shards` with the names of the files, as keys in the order of their first mention. */
static ty_status list_shards(json_t *weight_map, json_t *shards) {
    if (!json_is_object(weight_map))
        return error_set(TY_ERROR_FORMAT, "not an index of safetensors files: it has no weight_map");
    const char *name;
    json_t *shard;
    json_object_foreach(weight_map, name, shard) {
        if (!json_is_string(shard) || !stays_in_folder(json_string_value(shard)))
            return error_set(TY_ERROR_FORMAT, "the shard of %s is not a file in its folder", file_quote(name).text);
        if (json_object_set(shards, json_string_value(shard), json_null()) != 0) return document_out_of_memory();
        if (json_object_size(shards) > SAFETENSORS_MAX_SHARDS)
            return error_set(TY_ERROR_FORMAT, "it lists more shards than the limit of %d", SAFETENSORS_MAX_SHARDS);
    }
    return TY_OK;
}

typedef struct shard_filter {
    const json_t *weight_map;
    const char *shard;
} shard_filter;

static bool is_in_shard(const char *name, const void *context) {
    const shard_filter *filter = context;
    const char *listed = json_string_value(json_object_get(filter->weight_map, name));
    return listed && strcmp(listed, filter->shard) == 0;
}

static ty_status add_shards(ty_safetensors *file, const char *index_path, json_t *weight_map, json_t *shards) {
    if (list_shards(weight_map, shards) != TY_OK) return file_blame(index_path);
    const char *slash = strrchr(index_path, '/');
    size_t folder_length = slash ? (size_t)(slash - index_path) + 1 : 0;
    const char *key;
    json_t *value;
    json_object_foreach(shards, key, value) {
        const char *path = join_path(file, index_path, folder_length, key);
        if (!path) return error_status();
        TRY(safetensors_add_file(file, path, is_in_shard, &(shard_filter){weight_map, key}));
    }
    json_object_foreach(weight_map, key, value) {
        if (!safetensors_find(file, key))
            return error_set(TY_ERROR_FORMAT, "%s: it lists tensor %s, which is not in its shard %s", index_path,
                             file_quote(key).text, file_quote(json_string_value(value)).text);
    }
    return TY_OK;
}

static ty_status add_index(ty_safetensors *file, const char *path) {
    json_t *index = read_index(path);
    if (!index) return file_blame(path);
    json_t *shards = json_object();
    ty_status status =
        shards ? add_shards(file, path, json_object_get(index, "weight_map"), shards) : document_out_of_memory();
    json_decref(shards);
    json_decref(index);
    return status;
}

/* The file that stands for a folder, by Hugging Face's names. A pickle is found only to be refused by name. */
static const char *find_in_folder(ty_safetensors *file, const char *folder) {
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = join_path(file, folder, strlen(folder), names[i]);
        if (!path || access(path, F_OK) == 0) return path;
    }
    return error_null(TY_ERROR_IO, "%s: the folder has neither %s nor %s", folder, names[0], names[1]);
}

static ty_status add_path(ty_safetensors *file, const char *path) {
    struct stat about;
    bool folder = stat(path, &about) == 0 && S_ISDIR(about.st_mode);
    file->path = folder ? find_in_folder(file, path) : join_path(file, "", 0, path);
    if (!file->path) return error_status();
    const char *extension = strrchr(file->path, '.');
    if (extension && strcmp(extension, ".json") == 0) return add_index(file, file->path);
    return safetensors_add_file(file, file->path, NULL, NULL);
}

ty_safetensors *safetensors_open(const char *path) {
    if (!path) return error_null(TY_ERROR_ARGUMENT, "the path is NULL");
    ty_safetensors *file = memory_zeroed(1, sizeof *file);
    if (!file || add_path(file, path) == TY_OK) return file;
    safetensors_free(file);
    return NULL;
}

void safetensors_free(ty_safetensors *file) {
    if (!file) return;
    for (size_t i = 0; i < file->mappings.count; i++) buffer_release(file->mappings.at[i]);
    LIST_FREE(&file->mappings);
    LIST_FREE(&file->entries);
    LIST_FREE(&file->metadata);
    table_free(&file->entry_numbers);
    table_free(&file->metadata_numbers);
    arena_free(&file->strings);
    memory_free(file);
}
