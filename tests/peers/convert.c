/* `convert IN OUT` reads a file with Tarry and writes it again. The one tensor of a .npy file is called "array". */
#include <stdio.h>
#include <string.h>
#include <tarry/tarry.h>

enum { CAPACITY = 256 };

static bool is_npy(const char *path) { return strlen(path) > 4 && strcmp(path + strlen(path) - 4, ".npy") == 0; }

static ty_status convert_safetensors(const ty_safetensors *file, const char *out) {
    const char *names[CAPACITY];
    ty_tensor *tensors[CAPACITY];
    ty_metadata notes[CAPACITY];
    size_t count = 0;
    size_t note_count = 0;
    if (is_npy(out)) return ty_npy_save(ty_safetensors_tensor(file, "array"), out);
    for (; count < CAPACITY && (names[count] = ty_safetensors_name(file, count)); count++)
        tensors[count] = ty_safetensors_tensor(file, names[count]);
    for (const char *key; note_count < CAPACITY && (key = ty_safetensors_metadata_key(file, note_count)); note_count++)
        notes[note_count] = (ty_metadata){key, ty_safetensors_metadata(file, key)};
    return ty_safetensors_save(names, tensors, count, out, notes, note_count);
}

static ty_status convert(const char *in, const char *out) {
    if (is_npy(in)) {
        ty_tensor *array = ty_npy_load(in);
        return is_npy(out) ? ty_npy_save(array, out)
                           : ty_safetensors_save(&(const char *){"array"}, &array, 1, out, NULL, 0);
    }
    ty_safetensors *file = ty_safetensors_open(in, NULL);
    ty_status status = file ? convert_safetensors(file, out) : ty_last_status();
    ty_safetensors_free(file);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    ty_scope scope = ty_scope_open();
    ty_status status = convert(argv[1], argv[2]);
    ty_scope_close(scope);
    if (status != TY_OK) fprintf(stderr, "%s\n", ty_last_error());
    return status != TY_OK;
}
