/* Names what is in JPEG or PNG images, with a classifier of ImageNet such as ResNet. */
#include "common.h"

#include <stb_image.h>
#include <stdio.h>
#include <tarry/onnx.h>

enum { SHORTER_SIDE = 256, CROP = 224, MAX_ASPECT = 64 };

/* u8 (3, height, width) */
static ty_tensor *read_image(const char *file) {
    int width, height;
    stbi_uc *pixels = stbi_load(file, &width, &height, NULL, 3);
    if (!pixels) fail("cannot read %s as an image: %s", file, stbi_failure_reason());
    if (width / height >= MAX_ASPECT || height / width >= MAX_ASPECT) fail("%s is too narrow", file);
    ty_tensor *image = ty_from_data(pixels, (size_t)width * (size_t)height * 3, TY_DIMS(height, width, 3), TY_U8);
    stbi_image_free(pixels);
    check(ty_check(image));
    return ty_permute(image, TY_DIMS(2, 0, 1));
}

static ty_tensor *per_channel(float red, float green, float blue) {
    return ty_from_data((float[]){red, green, blue}, 3 * sizeof(float), TY_DIMS(3, 1, 1), TY_F32);
}

/* f32 (1, 3, CROP, CROP), as such networks are evaluated: scaled, cropped to the centre and standardised. */
static ty_tensor *prepare(ty_tensor *image) {
    int64_t height = ty_extent(image, 1), width = ty_extent(image, 2), shorter = height < width ? height : width;
    height = height * SHORTER_SIDE / shorter;
    width = width * SHORTER_SIDE / shorter;
    ty_resize_options smooth = ty_resize_defaults();
    smooth.antialias = smooth.exclude_outside = true;
    ty_tensor *x = ty_resize(ty_div(ty_cast(image, TY_F32), ty_float(255)), TY_DIMS(height, width), &smooth);
    x = ty_narrow(ty_narrow(x, 1, (height - CROP) / 2, CROP), 2, (width - CROP) / 2, CROP);
    x = ty_div(ty_sub(x, per_channel(0.485F, 0.456F, 0.406F)), per_channel(0.229F, 0.224F, 0.225F));
    return ty_unsqueeze(x, 0);
}

int main(int argc, char **argv) {
    if (argc < 4) fail("usage: recognize MODEL.onnx LABELS.txt IMAGE...");
    ty_function *model = need(ty_onnx_load(argv[1], NULL));
    lines labels = {0};
    lines_read(&labels, argv[2]);

    for (int i = 3; i < argc; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *x = prepare(read_image(argv[i]));
        ty_tensor *logits = ty_select(first_output(model, &x, 1), 0, 0);
        puts(argv[i]);
        print_best(ty_softmax(logits, 0), &labels);
        ty_scope_close(scope);
    }

    lines_free(&labels);
    ty_function_free(model);
    return 0;
}
