/* An entry is the file FOLDER/P/NAME.kernel, where NAME is 128 bits of the key's hash and P its first digit. Reading an
 * entry renews its modification time. Only files of such names, and their temporary twins, are ever removed. */
#include "backends/disk_cache.h"

#include "base/list.h"
#include "base/settings.h"
#include "base/table.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".kernel"
#define TEMPORARY_SUFFIX ".XXXXXX"
#define NAME_DIGITS 32
#define PART_BYTES (DISK_CACHE_BYTES / DISK_CACHE_PARTS)
#define FILE_BLOCK 4096
/* Measuring a part costs more than adding to it, so it is done about once for each this many bytes added. */
#define BYTES_BETWEEN_TRIMS (PART_BYTES / 32)

typedef struct header {
    uint64_t key_hash[2], key_length, code_length, checksum;
} header;

typedef struct entry {
    char name[NAME_DIGITS + sizeof SUFFIX + sizeof TEMPORARY_SUFFIX];
    time_t used;
    int64_t bytes;
} entry;

static header header_for(const text *key) {
    header h = {.key_length = key->length};
    for (uint64_t i = 0; i < 2; i++) h.key_hash[i] = hash_bytes(key->bytes, key->length, i + 1);
    return h;
}

static header sealed(header h, const char *code, size_t length) {
    h.code_length = length;
    h.checksum = hash_bytes(code, length, h.key_hash[0]);
    return h;
}

static bool find_path(const header *h, text *path) {
    if (!settings_cache_dir(path)) return false;
    text_printf(path, "/%x/%016" PRIx64 "%016" PRIx64 SUFFIX, (unsigned)(h->key_hash[0] >> 60), h->key_hash[0],
                h->key_hash[1]);
    return !path->failed;
}

/* The entry is code that will run, so one that another user wrote is a miss. */
static bool read_entry(int file, header expected, text *code) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) return false;
    if (status.st_size <= (off_t)sizeof expected || status.st_size > PART_BYTES) return false;
    size_t size = (size_t)status.st_size;
    char *bytes = memory_allocate(size);
    if (bytes && read(file, bytes, size) == (ssize_t)size) {
        expected = sealed(expected, bytes + sizeof expected, size - sizeof expected);
        if (memcmp(bytes, &expected, sizeof expected) == 0)
            text_append(code, bytes + sizeof expected, size - sizeof expected);
    }
    memory_free(bytes);
    if (code->failed) text_free(code);
    return code->length > 0;
}

bool disk_cache_find(const text *key, text *code) {
    header h = header_for(key);
    text path = {0};
    int file = find_path(&h, &path) ? open(path.bytes, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    text_free(&path);
    if (file < 0) return false;
    bool found = read_entry(file, h, code);
    if (found) futimens(file, NULL);
    close(file);
    return found;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static int create_temporary(const char *path, text *temporary) {
    text_free(temporary);
    text_printf(temporary, "%s" TEMPORARY_SUFFIX, path);
    return temporary->failed ? -1 : mkostemp(temporary->bytes, O_CLOEXEC);
}

/* A write past this limit raises a signal that ends the process. */
static bool file_may_have(size_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

static bool write_entry(char *path, const header *h, const text *code) {
    if (!file_may_have(sizeof *h + code->length)) return false;
    text temporary = {0};
    int file = create_temporary(path, &temporary);
    if (file < 0) {
        make_folders(path);
        file = create_temporary(path, &temporary);
    }
    bool written = file >= 0 && write(file, h, sizeof *h) == (ssize_t)sizeof *h &&
                   write(file, code->bytes, code->length) == (ssize_t)code->length;
    if (file >= 0) {
        written = close(file) == 0 && written && rename(temporary.bytes, path) == 0;
        if (!written) unlink(temporary.bytes);
    }
    text_free(&temporary);
    return written;
}

static bool describe(DIR *folder, const char *name, entry *e) {
    size_t length = strlen(name);
    if (length >= sizeof e->name || strspn(name, "0123456789abcdef") != NAME_DIGITS) return false;
    struct stat status;
    if (strncmp(name + NAME_DIGITS, SUFFIX, strlen(SUFFIX)) != 0) return false;
    if (fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0) return false;
    *e = (entry){.used = status.st_mtime, .bytes = (status.st_size + FILE_BLOCK - 1) / FILE_BLOCK * FILE_BLOCK};
    memcpy(e->name, name, length + 1);
    return true;
}

static int compare_use(const void *a, const void *b) {
    time_t first = ((const entry *)a)->used, second = ((const entry *)b)->used;
    return (first > second) - (first < second);
}

static void trim(const char *part) {
    DIR *folder = opendir(part);
    if (!folder) return;
    LIST(entry) entries = {0};
    int64_t total = 0;
    for (const struct dirent *item = readdir(folder); item; item = readdir(folder)) {
        entry e;
        if (describe(folder, item->d_name, &e) && LIST_PUSH(&entries, e)) total += e.bytes;
    }
    if (entries.at && total > PART_BYTES) {
        qsort(entries.at, entries.count, sizeof *entries.at, compare_use);
        for (size_t i = 0; i < entries.count && total > PART_BYTES / 4 * 3; i++)
            if (unlinkat(dirfd(folder), entries.at[i].name, 0) == 0) total -= entries.at[i].bytes;
    }
    LIST_FREE(&entries);
    closedir(folder);
}

void disk_cache_add(const text *key, const text *code) {
    header h = sealed(header_for(key), code->bytes, code->length);
    text path = {0};
    bool added = find_path(&h, &path) && write_entry(path.bytes, &h, code);
    if (added && h.key_hash[1] % BYTES_BETWEEN_TRIMS < code->length + FILE_BLOCK) {
        *strrchr(path.bytes, '/') = '\0';
        trim(path.bytes);
    }
    text_free(&path);
}

static void measure_part(const char *part, bool clear, disk_cache_usage *usage) {
    DIR *folder = opendir(part);
    if (!folder) return;
    for (const struct dirent *item = readdir(folder); item; item = readdir(folder)) {
        entry e;
        if (!describe(folder, item->d_name, &e) || (clear && unlinkat(dirfd(folder), e.name, 0) == 0)) continue;
        usage->entries++;
        usage->bytes += e.bytes;
    }
    closedir(folder);
}

disk_cache_usage disk_cache_measure(bool clear) {
    disk_cache_usage usage = {0};
    for (unsigned part = 0; part < DISK_CACHE_PARTS; part++) {
        text path = {0};
        bool enabled = settings_cache_dir(&path);
        text_printf(&path, "/%x", part);
        if (enabled && !path.failed) measure_part(path.bytes, clear, &usage);
        text_free(&path);
    }
    return usage;
}
