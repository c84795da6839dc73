/* A CUBIN is an ELF file. With -lineinfo it carries the PTX that it was made from, and it always says what ptxas gave
 * each kernel: its registers and its stack. */
#include "ptx.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* Section .nv.info is a list of records: a format, an attribute, then 16 bits that are a value or a length. */
enum { FORMAT_SIZED = 4, ATTRIBUTE_FRAME_SIZE = 0x11, ATTRIBUTE_REGISTER_COUNT = 0x2f };

static const Elf64_Shdr *find_section(const char *image, const char *name) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    const char *names = image + sections[header->e_shstrndx].sh_offset;
    for (int i = 0; i < header->e_shnum; i++)
        if (strcmp(names + sections[i].sh_name, name) == 0) return &sections[i];
    fault(CUDA_ERROR_INVALID_IMAGE, "the CUBIN has no section %s: was it compiled with -lineinfo?", name);
}

static function *function_of_symbol(module *m, const char *image, uint32_t number) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)(image + find_section(image, ".symtab")->sh_offset);
    const char *name = image + find_section(image, ".strtab")->sh_offset + symbols[number].st_name;
    for (int i = 0; i < m->function_count; i++)
        if (strcmp(m->functions[i].name, name) == 0) return &m->functions[i];
    return NULL;
}

static void read_resources(module *m, const char *image) {
    const Elf64_Shdr *info = find_section(image, ".nv.info");
    const char *record = image + info->sh_offset;
    for (const char *end = record + info->sh_size; record < end; record += 4) {
        if (record[0] != FORMAT_SIZED) continue;
        if (record[1] == ATTRIBUTE_FRAME_SIZE || record[1] == ATTRIBUTE_REGISTER_COUNT) {
            uint32_t symbol_and_value[2];
            memcpy(symbol_and_value, record + 4, sizeof symbol_and_value);
            function *f = function_of_symbol(m, image, symbol_and_value[0]);
            if (f && record[1] == ATTRIBUTE_FRAME_SIZE) f->machine_stack_bytes = (int)symbol_and_value[1];
            if (f && record[1] == ATTRIBUTE_REGISTER_COUNT) f->machine_registers = (int)symbol_and_value[1];
        }
        uint16_t length = 0;
        memcpy(&length, record + 2, sizeof length);
        record += length;
    }
}

void cubin_load(module *m, const void *image) {
    /* Static, so that a fault loses no memory. */
    static char *source;
    if (memcmp(image, ELFMAG, SELFMAG) != 0) fault(CUDA_ERROR_INVALID_IMAGE, "the image is not a CUBIN");
    const Elf64_Shdr *text = find_section(image, ".nv_debug_ptx_txt");
    free(source);
    source = host_allocate(text->sh_size + 1, 1);
    memcpy(source, (const char *)image + text->sh_offset, text->sh_size);
    for (size_t i = 0; i < text->sh_size; i++)
        if (source[i] == '\0') source[i] = '\n';
    ptx_parse(m, source);
    read_resources(m, image);
}
