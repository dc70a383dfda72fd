/* ckptctl kernels, on every kind of file that it takes. */
#include <ar.h>
#include <stdio.h>
#include <sys/stat.h>

#include "interpose/image/scan.h"
#include "tests/image/harness.h"

#define HEADING ".version 8.0\n.target sm_80\n.address_size 64\n"

static const char two_kernels[] =
    HEADING ".extern .func elsewhere();\n"
            ".entry clear(.param .u64 p) { .reg .u64 a; ld.param.u64 a, [p]; st.u64 [a], a; }\n"
            ".entry calls() { call elsewhere; }\n";

static json_t *module_at(json_t *report, size_t index)
{
    json_t *module = json_array_get(field(report, "modules"), index);
    ck_assert_msg(module, "there is no module %zu", index);
    return module;
}

static json_t *kernel_named(json_t *module, const char *name)
{
    size_t i;
    json_t *kernel;
    json_array_foreach(field(module, "kernels"), i, kernel)
    {
        if (strcmp(text_field(kernel, "name"), name) == 0)
            return kernel;
    }
    ck_abort_msg("there is no kernel %s", name);
}

static void assert_null_or_contains(json_t *object, const char *name, const char *part)
{
    if (part)
        assert_contains(text_field(object, name), part);
    else
        ck_assert_msg(json_is_null(field(object, name)), "%s is not null", name);
}

static json_t *report_on(const char *path, int code)
{
    const struct result *result = ckptctl("kernels", "--json", path);
    assert_code(result, code);
    return parse_report(result);
}

static const struct {
    const char *file, *arch, *runs, *verdict, *reason, *reason_if_forced;
} answers[] = {
    {FIXTURES "sm_80.ptx", "sm_90", "sm_80 PTX", "traceable", NULL, NULL},
    {FIXTURES "sm_80.ptx", "sm_75", NULL, "absent", "no code for sm_75", "no code"},
    {FIXTURES "cuda13-sm_90.cubin", "sm_90", "sm_90 cubin", "opaque", "no PTX for sm_90", "no PTX"},
    {FIXTURES "lz4.fatbin", "sm_86", "sm_80 cubin", "opaque", "prefers its sm_80 cubin", NULL},
    {FIXTURES "lz4.fatbin", "sm_90a", "sm_80 PTX", "traceable", NULL, NULL},
    {FIXTURES "zstd.fatbin", "sm_103", "sm_100f cubin", "opaque", "prefers", NULL},
    {FIXTURES "zstd.fatbin", "sm_120", NULL, "absent", "no code for sm_120", "no code"},
    {FIXTURES "whole.o", "sm_90", "sm_80 PTX", "traceable", NULL, NULL},
    {FIXTURES "relocatable.o", "sm_90", "sm_80 PTX", "opaque", "device link", "device link"},
    {FIXTURES "linked.so", "sm_80", "sm_80 cubin", "opaque", "no PTX", "no PTX"},
};

START_TEST(the_verdict_depends_on_what_the_gpu_would_run)
{
    const struct result *result =
        ckptctl("kernels", "--json", "--arch", answers[_i].arch, answers[_i].file);
    assert_code(result, 0);
    json_t *report = parse_report(result), *module = module_at(report, 0);
    json_t *kernel = kernel_named(module, "mixed");
    ck_assert_str_eq(text_field(kernel, "verdict"), answers[_i].verdict);
    assert_null_or_contains(module, "runs", answers[_i].runs);
    assert_null_or_contains(kernel, "reason", answers[_i].reason);
    assert_null_or_contains(kernel, "reason_if_forced", answers[_i].reason_if_forced);
    json_t *summary = field(report, "summary");
    ck_assert_int_eq(count_field(summary, "modules"), 1);
    ck_assert_int_eq(count_field(summary, answers[_i].verdict), 3);
    ck_assert_int_eq(count_field(summary, "traceable_if_forced"),
                     answers[_i].reason_if_forced ? 0 : 3);
}
END_TEST

START_TEST(the_text_gives_each_kernel_and_a_summary)
{
    const struct result *result = ckptctl("kernels", FIXTURES "plain.fatbin");
    assert_code(result, 0);
    assert_contains(result->out, "Module at 0x0: sm_90 cubin (runs), sm_80 PTX\n"
                                 "  opaque     bare: the driver prefers its sm_90 cubin; "
                                 "CONCORDIA_TRACE=force would trace it\n");
    assert_contains(result->out, "GPU            sm_90 (--arch chooses another)\n"
                                 "modules        1\n"
                                 "traceable      0 of 3 kernels\n"
                                 "               3 with CONCORDIA_TRACE=force\n"
                                 "opaque         3\n"
                                 "                     3  the driver prefers its sm_90 cubin\n");
    result = ckptctl("kernels", "--summary", FIXTURES "plain.fatbin");
    ck_assert(strstr(result->out, "0 of 3 kernels") && !strstr(result->out, "bare"));
    json_t *report = parse_report(ckptctl("kernels", "--summary", "--json", FIXTURES "whole.o"));
    ck_assert(count_field(report, "summary.traceable") == 3 && json_object_size(report) == 1);
}
END_TEST

START_TEST(the_default_gpu_is_one_that_the_file_has_code_for)
{
    ck_assert_str_eq(text_field(report_on(FIXTURES "zstd.fatbin", 0), "summary.arch"), "sm_90");
    json_t *report = report_on(FIXTURES "cuda12-sm_100a.cubin", 0);
    ck_assert_str_eq(text_field(report, "summary.arch"), "sm_100");
}
END_TEST

START_TEST(relocatable_code_counts_where_the_linked_cubin_does_not_run)
{
    json_t *summary = field(report_on(FIXTURES "linked.so", 0), "summary");
    ck_assert_int_eq(count_field(summary, "absent"), 3);
    ck_assert_int_eq(count_field(summary, "opaque"), 3);
    assert_contains(text_field(json_array_get(field(summary, "reasons"), 0), "reason"),
                    "device link");
}
END_TEST

START_TEST(a_kernel_that_cannot_be_followed_is_opaque_alone)
{
    const char *path = bytes_save(bytes_copy(two_kernels, strlen(two_kernels)), "two.ptx");
    json_t *module = module_at(report_on(path, 0), 0);
    ck_assert_str_eq(text_field(kernel_named(module, "clear"), "verdict"), "traceable");
    ck_assert_str_eq(text_field(kernel_named(module, "calls"), "verdict"), "opaque");
    assert_contains(text_field(kernel_named(module, "calls"), "reason"), "elsewhere");
}
END_TEST

START_TEST(forcing_is_promised_only_where_it_would_work)
{
    struct bytes fatbin = fixture("plain.fatbin");
    char *kernel = memmem(fatbin.at, fatbin.length, ".entry bare", 11);
    kernel[10] = 'k';
    json_t *module = module_at(report_on(bytes_save(fatbin, "renamed"), 0), 0);
    assert_null_or_contains(kernel_named(module, "bare"), "reason_if_forced", "PTX lacks");
    assert_null_or_contains(kernel_named(module, "mixed"), "reason_if_forced", NULL);

    kernel[7] = '(';
    const struct result *result = ckptctl("kernels", bytes_save(fatbin, "broken"));
    assert_code(result, 1);
    assert_contains(result->out, "force would not help, as its PTX cannot be read\n");
    assert_contains(result->err, "its sm_80 PTX: ");
    assert_contains(result->err, "line ");
}
END_TEST

static void add_member(struct bytes *archive, const char *name, struct bytes member)
{
    char header[sizeof(struct ar_hdr) + 1];
    snprintf(header, sizeof header, "%-48s%-10u" ARFMAG, name, (unsigned)member.length);
    if (!archive->length)
        bytes_append(archive, ARMAG, SARMAG);
    bytes_append(archive, header, sizeof(struct ar_hdr));
    bytes_append(archive, member.at, round_up(member.length, 2));
}

START_TEST(an_archive_names_its_members)
{
    json_t *report = report_on(SOURCE_ROOT "/tests/fuzz/inputs/scan/archive.a", 0);
    ck_assert_str_eq(text_field(module_at(report, 0), "member"), "whole.o");
    ck_assert_str_eq(text_field(module_at(report, 1), "member"),
                     "a-member-with-a-long-name.fatbin");
    ck_assert_int_eq(count_field(report, "summary.traceable"), 6);
}
END_TEST

START_TEST(a_bad_member_hides_no_other)
{
    struct bytes archive = {0}, object = fixture("whole.o"), bad = fixture("whole.o");
    ((char *)memmem(bad.at, bad.length, FATBIN_MAGIC, 4))[4] = 7;
    add_member(&archive, "bad.o/", bad);
    add_member(&archive, "short.o/", (struct bytes){object.at, 101});
    add_member(&archive, "good.o/", object);
    add_member(&archive, "last.o/", object);
    archive.length -= object.length - 10;
    const struct result *result = ckptctl("kernels", bytes_save(archive, "a"));
    assert_code(result, 1);
    assert_contains(result->err, "in bad.o: the fatbin is of version 7");
    assert_contains(result->err, "in short.o: the ELF file is cut short");
    assert_contains(result->err, "in last.o: the archive is cut short");
    assert_contains(result->out, "4, of which 3 cannot be read\ntraceable      3 of 3");
}
END_TEST

START_TEST(a_bad_module_hides_no_other)
{
    struct bytes all = fixture("zstd.fatbin"), overlong = fixture("lz4.fatbin");
    struct bytes good = fixture("lz4.fatbin");
    first_part(all)->packed_bytes /= 2;
    first_part(overlong)->payload_bytes = GIB;
    bytes_append(&all, "\0\0junk", 6);
    bytes_append(&all, overlong.at, overlong.length);
    bytes_append(&all, good.at, good.length);
    json_t *report = report_on(bytes_save(all, "all"), 1);
    assert_null_or_contains(module_at(report, 0), "error", "its sm_90a cubin: the code's zstd");
    assert_null_or_contains(module_at(report, 1), "error", "4 bytes are not a fatbin");
    assert_null_or_contains(module_at(report, 2), "error", "part 1 of the fatbin claims");
    ck_assert_int_eq(count_field(module_at(report, 3), "offset"), all.length - good.length);
    ck_assert_int_eq(count_field(report, "summary.traceable"), 3);
}
END_TEST

START_TEST(code_kept_as_data_is_found_and_its_likenesses_are_not)
{
    static const char likenesses[] = FATBIN_MAGIC "\x01 \x7f"
                                                  "ELF .version 1\0" HEADING;
    struct bytes program = fixture("whole.o");
    static const char *const names[] = {"plain.fatbin", "cuda13-sm_90.cubin", "sm_80.ptx"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bytes_append(&program, likenesses, sizeof likenesses);
        bytes_append(&program, fixture(names[i]).at, fixture(names[i]).length + 1);
    }
    json_t *summary = field(report_on(bytes_save(program, "program"), 0), "summary");
    ck_assert_int_eq(count_field(summary, "modules"), 4);
    ck_assert_int_eq(count_field(summary, "traceable"), 6);
    ck_assert_int_eq(count_field(summary, "opaque"), 6);
}
END_TEST

START_TEST(names_stay_text)
{
    struct bytes cubin = fixture("cuda13-sm_90.cubin"), archive = {0};
    for (char *name; (name = memmem(cubin.at, cubin.length, "mixed", 5));)
        memcpy(name, (char[]){'\033', '[', '2', 'J', '\xff'}, 5);
    add_member(&archive, "\033]0;x\a/", cubin);
    const char *path = bytes_save(archive, "new\nline");
    const struct result *result = ckptctl("kernels", path);
    assert_contains(result->out, "in \\x1b]0;x\\x07: sm_90 cubin");
    assert_contains(result->out, "opaque     \\x1b[2J\\xff: ");
    assert_contains(result->out, "new\\nline\n");
    ck_assert_ptr_nonnull(kernel_named(module_at(report_on(path, 0), 0), "\\x1b[2J\\xff"));
}
END_TEST

START_TEST(a_program_without_device_code_is_no_failure)
{
    const struct result *result = ckptctl("kernels", CKPTCTL);
    assert_code(result, 0);
    assert_contains(result->out, "no device code was found");
    ck_assert_uint_eq(json_array_size(field(report_on(CKPTCTL, 0), "modules")), 0);
}
END_TEST

static void assert_useless(const char *path, const char *message)
{
    const struct result *result = ckptctl("kernels", path);
    assert_code(result, 1);
    assert_contains(result->err, path);
    assert_contains(result->err, message);
    ck_assert_str_eq(result->out, "");
}

START_TEST(a_file_of_no_use_is_named)
{
    assert_useless("/nonexistent", "No such file");
    assert_useless(FIXTURES, "is not a regular file");
    assert_useless(KERNELS_SOURCE, "it is not a program, library");
    assert_useless(bytes_save(bytes_copy("", 0), "empty"), "it is empty");
    assert_useless(bytes_save(bytes_copy("!<thin>\n", 8), "thin"), "thin archive");
    ck_assert_int_eq(mkfifo(scratch_path("pipe"), 0600), 0);
    assert_useless(scratch_path("pipe"), "is not a regular file");

    struct bytes program = {0}, archive = {0};
    for (int i = 0; i <= SCAN_MAX_FALSE_STARTS; i++)
        bytes_append(&program, FATBIN_MAGIC "\x01", 5);
    add_member(&archive, "data/", program);
    assert_useless(bytes_save(archive, "false-starts"), "limit of 1000 modules");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("kernels");
    TCase *tests = test_case(suite, "kernels");
    tcase_add_loop_test(tests, the_verdict_depends_on_what_the_gpu_would_run, 0, COUNT_OF(answers));
    tcase_add_test(tests, the_text_gives_each_kernel_and_a_summary);
    tcase_add_test(tests, the_default_gpu_is_one_that_the_file_has_code_for);
    tcase_add_test(tests, relocatable_code_counts_where_the_linked_cubin_does_not_run);
    tcase_add_test(tests, a_kernel_that_cannot_be_followed_is_opaque_alone);
    tcase_add_test(tests, forcing_is_promised_only_where_it_would_work);
    tcase_add_test(tests, an_archive_names_its_members);
    tcase_add_test(tests, a_bad_member_hides_no_other);
    tcase_add_test(tests, a_bad_module_hides_no_other);
    tcase_add_test(tests, code_kept_as_data_is_found_and_its_likenesses_are_not);
    tcase_add_test(tests, names_stay_text);
    tcase_add_test(tests, a_program_without_device_code_is_no_failure);
    tcase_add_test(tests, a_file_of_no_use_is_named);
    return suite;
}
