#include "policy/name.h"

#include <ctype.h>
#include <string.h>

#include "tests/unit/unit.h"

static bool accepts(const char *text)
{
    char name[NAME_SIZE];

    return name_normalize(text, strlen(text), name);
}

TEST(a_name_loses_its_case_and_final_dot)
{
    const char *text = "_Srv.API-1.Example.and more";
    char name[NAME_SIZE];

    assert_true(name_normalize(text, strlen("_Srv.API-1.Example."), name));
    assert_string_equal(name, "_srv.api-1.example");
}

TEST(only_letters_digits_hyphens_and_underscores_make_a_label)
{
    for (int byte = 0; byte < 256; byte++) {
        char text[] = {'a', (char)byte, 'b'};
        char name[NAME_SIZE];
        bool valid = isalnum(byte) || byte == '-' || byte == '_' || byte == '.';

        assert_int_equal(name_normalize(text, sizeof(text), name), valid);
        if (valid)
            assert_int_equal(name[1], tolower(byte));
    }
}

TEST(empty_labels_and_addresses_in_disguise_are_refused)
{
    const char *refused[] = {"",      ".",          "a..",        ".a",  "a..b", "203.0.113.7",
                             "127.1", "2130706433", "0x7F000001", "1.0x"};

    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(accepts(refused[i]));
    assert_true(accepts("1.2.3.4.example"));
    assert_true(accepts("a.0xygen"));
}

TEST(lengths_stop_at_those_of_dns)
{
    char text[300] = "";

    assert_true(accepts(memset(text, 'a', 63)));
    assert_false(accepts(memset(text, 'a', 64)));
    memset(text, 'a', 253);
    text[63] = text[127] = text[191] = '.';
    assert_true(accepts(text));
    text[253] = '.';
    assert_true(accepts(text));
    text[253] = 'a';
    assert_false(accepts(text));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_loses_its_case_and_final_dot),
        cmocka_unit_test(only_letters_digits_hyphens_and_underscores_make_a_label),
        cmocka_unit_test(empty_labels_and_addresses_in_disguise_are_refused),
        cmocka_unit_test(lengths_stop_at_those_of_dns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
