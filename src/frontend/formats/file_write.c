/* Replacing files. Until the rename nothing touches the old file, and a failure removes the temporary one. */
#include "frontend/formats/file.h"

#include "base/memory.h"
#include "frontend/tensor/tensor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd"

typedef struct replacement {
    char path[PATH_MAX]; /* with links followed, so that they go on pointing at it */
    char folder[PATH_MAX];
    char temporary[PATH_MAX + 64];
    bool named; /* the new file is at `temporary` */
    bool exists;
    mode_t permissions;
} replacement;

static ty_status cannot(const char *action) { return error_set(TY_ERROR_IO, "cannot %s: %s", action, strerror(errno)); }

static ty_status find_destination(replacement *d, const char *path) {
    struct stat about;
    d->exists = stat(path, &about) == 0;
    if (d->exists) {
        if (S_ISDIR(about.st_mode)) return error_set(TY_ERROR_IO, "it is a folder, not a file");
        if (!S_ISREG(about.st_mode)) return error_set(TY_ERROR_IO, "it is a pipe or a device, not a regular file");
        /* A rename would get round a file's being read-only. */
        if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0 || !realpath(path, d->path)) return cannot("write it");
        d->permissions = about.st_mode & 0777;
    } else {
        if (errno != ENOENT || !*path) return cannot("write it");
        snprintf(d->path, sizeof d->path, "%s", path); /* it fits, or stat would have said ENAMETOOLONG */
    }
    const char *slash = strrchr(d->path, '/');
    snprintf(d->folder, sizeof d->folder, "%.*s", slash ? (int)(slash - d->path) + 1 : 2, slash ? d->path : "./");
    return TY_OK;
}

/* Unlike mkstemp's, a new file's permissions are left to the umask. */
static mode_t first_permissions(const replacement *d) { return d->exists ? 0600 : 0666; }

/* Links the unnamed (O_TMPFILE) file to a free temporary name, or if `unnamed` is -1 creates a file of that name.
 * Gives the descriptor, or -1. */
static int name_temporary(replacement *d, int unnamed) {
    char link[32];
    snprintf(link, sizeof link, DESCRIPTORS "/%d", unnamed);
    for (unsigned attempt = 0;; attempt++) {
        snprintf(d->temporary, sizeof d->temporary, "%s.tarry-%ld-%u.tmp", d->folder, (long)getpid(), attempt);
        int descriptor = unnamed;
        if (unnamed < 0)
            descriptor = open(d->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, first_permissions(d));
        else if (linkat(AT_FDCWD, link, AT_FDCWD, d->temporary, AT_SYMLINK_FOLLOW) != 0)
            descriptor = -1;
        d->named = descriptor >= 0;
        if (d->named || errno != EEXIST) return descriptor;
    }
}

/* With O_TMPFILE the file has no name until it is complete, so a process that is killed leaves nothing. */
static int create_temporary(replacement *d) {
    bool can_be_named = access(DESCRIPTORS, X_OK) == 0;
    int descriptor = can_be_named ? open(d->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, first_permissions(d)) : -1;
    return descriptor >= 0 ? descriptor : name_temporary(d, -1);
}

/* Closes the descriptor. */
static ty_status fill_temporary(replacement *d, int descriptor, ty_status (*fill)(FILE *, const void *),
                                const void *context) {
    FILE *stream = fdopen(descriptor, "wb");
    if (!stream) {
        cannot("write it");
        close(descriptor);
        return error_status();
    }
    ty_status status = fill(stream, context);
    if (status == TY_OK && (fflush(stream) != 0 || fsync(descriptor) != 0)) status = cannot("write it");
    if (status == TY_OK && !d->named && name_temporary(d, descriptor) < 0)
        status = cannot("create a file in its folder");
    if (fclose(stream) != 0 && status == TY_OK) status = cannot("write it");
    return status;
}

/* Makes the rename outlast a power cut. Some file systems cannot, and the file is whole either way. */
static void synchronise_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return;
    fsync(descriptor);
    close(descriptor);
}

ty_status file_replace(const char *path, ty_status (*fill)(FILE *stream, const void *context), const void *context) {
    replacement d = {0};
    TRY(find_destination(&d, path));
    int descriptor = create_temporary(&d);
    if (descriptor < 0) return cannot("create a file in its folder");
    if (d.exists) fchmod(descriptor, d.permissions); /* not every file system has them */

    ty_status status = fill_temporary(&d, descriptor, fill, context);
    if (status == TY_OK && rename(d.temporary, d.path) != 0) status = cannot("replace it");
    if (status == TY_OK)
        synchronise_folder(d.folder);
    else if (d.named)
        unlink(d.temporary);
    return status;
}

ty_status file_write(FILE *stream, const void *bytes, size_t count) {
    return fwrite(bytes, 1, count, stream) == count ? TY_OK : cannot("write it");
}

ty_status file_write_node(FILE *stream, node *n) {
    size_t bytes = (size_t)n->count * dtype_size(n->dtype);
    void *elements = memory_allocate(bytes ? bytes : 1);
    if (!elements) return error_status();
    ty_status status = tensor_read_node(n, elements);
    if (status == TY_OK) status = file_write(stream, elements, bytes);
    memory_free(elements);
    return status;
}
