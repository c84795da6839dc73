/* How the GPT-2 example prints bytes that arrive one token at a time. */
#include "../../examples/gpt2/utf8.h"
#include "runner.h"

#include <stdlib.h>

#define BAD "\xef\xbf\xbd"

static void expect_printed(const char *bytes, const char *expected) {
    char *printed;
    utf8_printer printer = {.stream = open_memstream(&printed, &(size_t){0})};
    for (; *bytes; bytes++) utf8_print(&printer, bytes, 1);
    utf8_finish(&printer);
    assert_int_equal(fclose(printer.stream), 0);
    assert_string_equal(printed, expected);
    free(printed);
}

UNIT_TEST(each_longest_start_of_a_character_becomes_one_replacement) {
    const char *valid = "a\xc3\xa9\xe0\xa0\x80\xed\x9f\xbf\xf0\x90\x80\x80\xf4\x8f\xbf\xbf";
    expect_printed(valid, valid);
    expect_printed("\xf0\x9f\x98x\xe2\x82", BAD "x" BAD);
    expect_printed("\xe2\xc3\xa9", BAD "\xc3\xa9");
    expect_printed("\xc0\x80\xff", BAD BAD BAD);
    expect_printed("\xe0\x80\x80", BAD BAD BAD);
    expect_printed("\xed\xa0\x80", BAD BAD BAD);
    expect_printed("\xf4\x90\x80\x80", BAD BAD BAD BAD);
}

UNIT_TEST(the_valid_length_ends_before_the_first_fault) {
    assert_int_equal(utf8_valid_length("a\0\xc3\xa9\xc3", 5), 4);
    assert_int_equal(utf8_valid_length(NULL, 0), 0);
}
