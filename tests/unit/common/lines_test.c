#include "common/lines.h"

#include <string.h>

#include "common/cleanup.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void assert_lines(const char *bytes, size_t size)
{
    AUTO_LINES struct lines lines = {0};

    assert_ok(lines_decode(&lines, "file", bytes, size));
    assert_string_equal(lines_next(&lines), "\u00fc");
    assert_string_equal(lines_next(&lines), "");
    assert_string_equal(lines_next(&lines), "z");
    assert_null(lines_next(&lines));
    assert_int_equal(lines.number, 3);
}

TEST(every_encoding_and_line_end_gives_the_same_lines)
{
    assert_lines(BYTES("\u00fc\n\nz"));
    assert_lines(BYTES("\u00fc\r\rz\r"));
    assert_lines(BYTES("\ufeff\u00fc\r\n\r\nz\r\n"));
    assert_lines(BYTES("\xff\xfe\xfc\0\r\0\n\0\n\0z\0"));
    assert_lines(BYTES("\xfe\xff\0\xfc\0\n\0\n\0z\0\n"));
}

TEST(what_is_not_text_is_refused_whole)
{
    AUTO_LINES struct lines nul = {0};
    AUTO_LINES struct lines odd = {0};
    AUTO_LINES struct lines surrogate = {0};

    assert_int_equal(lines_decode(&nul, "file", BYTES("a\n\0b\n")), -EINVAL);
    assert_null(lines_next(&nul));
    assert_int_equal(lines_decode(&odd, "file", BYTES("\xff\xfez\0z")), -EINVAL);
    assert_int_equal(lines_decode(&surrogate, "file", BYTES("\xff\xfe\0\xd8z\0")), -EINVAL);
}

TEST(tidying_removes_what_cannot_be_seen)
{
    char pasted[] = "\u00a0\ufeffa\u200b\u200db\t\u2003c\u202e \u3000";
    char spelled[] = "\u0645\u06cc\u200c\u062e \xff";

    assert_string_equal(lines_tidy(pasted), "ab  c");
    assert_string_equal(lines_tidy(spelled), "\u0645\u06cc\u200c\u062e \xff");
}

static void assert_appended(const char *before, size_t size, const char *after, size_t after_size)
{
    AUTO_FREE char *bytes = memcpy(malloc(size + 1), before, size);

    assert_ok(lines_append("file", &bytes, &size, "y"));
    assert_int_equal(size, after_size);
    assert_memory_equal(bytes, after, size);
}

TEST(an_added_line_follows_the_files_own_form)
{
    assert_appended(BYTES(""), BYTES("y\n"));
    assert_appended(BYTES("w\rx"), BYTES("w\rx\ry\r"));
    assert_appended(BYTES("\xff\xfex\0\r\0\n\0"), BYTES("\xff\xfex\0\r\0\n\0y\0\r\0\n\0"));
    assert_appended(BYTES("\xfe\xff\0x"), BYTES("\xfe\xff\0x\0\n\0y\0\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_encoding_and_line_end_gives_the_same_lines),
        cmocka_unit_test(what_is_not_text_is_refused_whole),
        cmocka_unit_test(tidying_removes_what_cannot_be_seen),
        cmocka_unit_test(an_added_line_follows_the_files_own_form),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
