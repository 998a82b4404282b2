/* Plans as spreadsheets save them. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "tests/support/support.h"
#include "verify/plan/plan.h"

static mr_plan plan;

static int release(void **state)
{
    (void)state;
    mr_plan_free(&plan);
    return 0;
}

static mr_status read_text(const char *text)
{
    release(NULL);
    assert_ok(mr_file_write(test_path("plan.csv"), text, strlen(text), &test_error));
    return mr_plan_read_csv(&plan, test_path("plan.csv"), &test_error);
}

static void test_spreadsheet_forms_give_the_same_plan(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "tensor,offset,size\na,4096,64\n",
        "\xef\xbb\xbftensor;offset;size\r\na;4096;64\r\n",
        "Arena, second try;;\r\n;;\r\nSize;TENSOR;Note;Offset\r\n;;;\r\n64;a;x,y;4096\r\n\r\n",
        "sep=;\n\"tensor\";\"offset\";\"size (bytes)\"\n\"a\";\"4.096\";\"64,00\"",
        "tensor\toffset\tsize\r a \t4\302\240096\t64.0\r",
        ",tensor, offset, size\n1,a,\"4,096\",0x40\n",
        "tensor,offset,size\na,4.096E+03,6.40e1\n",
    };
    for (size_t i = 0; i < MR_COUNT(forms); i++) {
        assert_ok(read_text(forms[i]));
        assert_int_equal(plan.count, 1);
        assert_string_equal(plan.entries[0].tensor, "a");
        assert_int_equal(plan.entries[0].offset, 4096);
        assert_int_equal(plan.entries[0].size_bytes, 64);
    }
}

static void test_doubtful_numbers_are_refused_with_their_line(void **state)
{
    (void)state;
    static const char *const numbers[] = {"",      "-64",      "1,5",   "1.000",
                                          "1,000", "1.02E+03", "64 kB", "99999999999999999999"};
    for (size_t i = 0; i < MR_COUNT(numbers); i++) {
        char text[128];
        snprintf(text, sizeof text, "tensor;offset;size\n\na;0;%s\n", numbers[i]);
        assert_fails(read_text(text), MR_INVALID, "line 3: the size of 'a'");
    }
}

static void test_header_is_required_and_unambiguous(void **state)
{
    (void)state;
    assert_fails(read_text(""), MR_INVALID, "no header row");
    assert_fails(read_text("tensor,offset\na,0\n"), MR_INVALID, "no header row");
    assert_fails(read_text("tensor,offset,size,size\n"), MR_INVALID, "named twice");
}

static void test_names_read_back_and_are_never_formulas(void **state)
{
    (void)state;
    static const char *const names[] = {"=1+1", "'=x",  "'q",    "@a",   "-b",       " +c ",
                                        "a,b",  "a\"b", "a\nb;", "size", "\xc2\xa0", "\tt"};
    mr_plan written = {0};
    mr_text text = {0};
    for (size_t i = 0; i < MR_COUNT(names); i++)
        assert_true(mr_plan_add(&written, (mr_plan_entry){.tensor = names[i], .size_bytes = 4}));
    assert_ok(mr_plan_write_csv(test_path("out.csv"), &written, &test_error));
    assert_ok(mr_file_read_text(&text, test_path("out.csv"), 4096, &test_error));
    assert_contains(text.bytes, "\n'=1+1,0,4\n''=x,0,4\n'q,0,4\n'@a,0,4\n'-b,0,4\n\"' +c \",0,4\n");
    assert_ok(read_text(text.bytes));
    assert_int_equal(plan.count, MR_COUNT(names));
    for (size_t i = 0; i < MR_COUNT(names); i++)
        assert_string_equal(plan.entries[i].tensor, names[i]);
    mr_text_free(&text);
    mr_plan_free(&written);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spreadsheet_forms_give_the_same_plan),
        cmocka_unit_test(test_doubtful_numbers_are_refused_with_their_line),
        cmocka_unit_test(test_header_is_required_and_unambiguous),
        cmocka_unit_test(test_names_read_back_and_are_never_formulas),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
