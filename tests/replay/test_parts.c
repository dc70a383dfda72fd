/* The call journal's bytes, and the reading of structs from PTX. No device is needed. */
#include "api/handle.h"
#include "interpose/ptx/parameters.h"
#include "recovery/call_journal.h"
#include "tests/core/fixture.h"

#define STORE "store"

static void seal(concordia_store *store, struct call_writer *writer)
{
    OK(call_writer_offer(writer, &store->checkpoint));
    OK(commit_and_wait(store, 1, NULL));
    call_writer_sealed(writer);
}

static struct call_entry random_entry(uint64_t *random)
{
    uint64_t choice = test_random(random);
    return (struct call_entry){.digest = choice % 3,
                               .structs = choice >> 8 & 1 ? 0 : choice >> 9 & 1,
                               .result = choice >> 10 & 3 ? 600 : 0,
                               .literal = (choice >> 20) % 16 == 0,
                               .kind = CALL_QUESTION,
                               .by_another_thread = (choice >> 12) % 16 == 0};
}

/* Now and then larger than the reader's window. */
static uint64_t answer_length(uint64_t *random)
{
    return test_random(random) % 2000 == 0 ? MIB + 5 : test_random(random) % 40;
}

static bool are_equal(struct call_entry a, struct call_entry b)
{
    return a.digest == b.digest && a.literal == b.literal && a.structs == b.structs &&
           a.result == b.result && a.subject == b.subject && a.kind == b.kind &&
           a.by_another_thread == b.by_another_thread && a.may_name_host == b.may_name_host;
}

START_TEST(what_is_written_is_read)
{
    static unsigned char expected[MIB + 5];
    concordia_store *store = open_store(STORE, 64 * MIB);
    struct call_writer writer = {0};
    uint64_t random = 1;
    for (int i = 0; i < 30000; i++) {
        struct call_entry entry = random_entry(&random);
        OK(call_writer_add(&writer, &entry));
        if (!entry.result) {
            size_t place, length = answer_length(&random);
            OK(call_writer_reserve(&writer, length, &place));
            fill_random(call_writer_bytes_at(&writer, place), length, &random);
            call_writer_set_meaning(&writer, place, i);
        }
        if (i % 1000 == 999)
            seal(store, &writer);
    }

    struct call_reader reader;
    struct call_entry found;
    OK(call_reader_open(&reader, store->checkpoint.store));
    random = 1;
    for (int i = 0; i < 30000; i++) {
        struct call_entry entry = random_entry(&random);
        ck_assert(!call_reader_is_done(&reader) && !call_reader_next(&reader, &found) &&
                  are_equal(found, entry));
        if (!entry.result) {
            struct call_answer answer = {.length = answer_length(&random)};
            fill_random(expected, answer.length, &random);
            ck_assert(!call_reader_answer(&reader, &answer) && answer.meaning == (uint64_t)i &&
                      memcmp(answer.bytes, expected, answer.length) == 0);
        }
    }
    ck_assert(call_reader_is_done(&reader));
    FAILS(call_reader_next(&reader, &found), CONCORDIA_DAMAGED, "malformed");
    call_reader_free(&reader);
    call_writer_free(&writer);
    OK(concordia_close(store));
}
END_TEST

#define DIGEST "\1\2\3\4\5\6\7\10"

START_TEST(the_bytes_are_as_the_format_says)
{
    static const char bytes[] = "\4\35\x34\x12" DIGEST "\7\0\0\0\0\0\0\0\11\0\0\0\0\0\0\0"
                                "\12\2\0\0" DIGEST "\x58\2\0\0\2\0\0\0";
    struct call_entry launch = {0x0807060504030201, 7, 9, 0, 0x1234, CALL_LAUNCH, true, true};
    struct call_entry poll = {0x0807060504030201, .result = 600, .kind = CALL_QUESTION};
    struct call_writer writer = {0};
    OK(call_writer_add(&writer, &launch));
    for (int i = 0; i < 3; i++)
        OK(call_writer_add(&writer, &poll));
    ck_assert_uint_eq(writer.length, sizeof bytes - 1);
    ck_assert_mem_eq(writer.unsealed, bytes, writer.length);
    call_writer_free(&writer);
}
END_TEST

#define JOURNAL(text)          \
    {                          \
        text, sizeof(text) - 1 \
    }

START_TEST(a_malformed_journal_is_damage)
{
    static const struct {
        const char *bytes;
        size_t length;
    } journals[] = {
        JOURNAL("\4\0\0\0"),
        JOURNAL("\0\0\0\0" DIGEST),
        JOURNAL("\13\0\0\0" DIGEST),
        JOURNAL("\4\40\0\0" DIGEST),
        JOURNAL("\7\10\0\0" DIGEST),
        JOURNAL("\4\1\0\0" DIGEST),
        JOURNAL("\11\0\0\0" DIGEST "\5\0\0\0\0\0\0\0" DIGEST "12345"),
        JOURNAL("\11\0\0\0" DIGEST "\4\0\0\0\0\0\0\0" DIGEST "123"),
    };
    concordia_store *store = open_store(STORE, MIB);
    OK(concordia_write(store, CALL_JOURNAL_NAME, 0, journals[_i].bytes, journals[_i].length));
    OK(commit_and_wait(store, 1, NULL));
    struct call_reader reader;
    OK(call_reader_open(&reader, store->checkpoint.store));
    int status = call_reader_next(&reader, &(struct call_entry){0});
    ck_assert_int_eq(status == CONCORDIA_OK, _i >= 6);
    FAILS(status ? status : call_reader_answer(&reader, &(struct call_answer){.length = 4}),
          CONCORDIA_DAMAGED, "malformed");
    call_reader_free(&reader);
    OK(concordia_close(store));
}
END_TEST

static int draw(void *picture, const char *kernel, struct ptx_parameter *parameters, size_t count)
{
    char *at = stpcpy((char *)picture + strlen(picture), kernel);
    for (size_t i = 0; i < count; i++) {
        at = stpcpy(at, parameters[i].mask ? " " : " scalar");
        for (uint32_t byte = 0; parameters[i].mask && byte < parameters[i].struct_bytes; byte++)
            at = stpcpy(at, parameters[i].mask[byte] ? "#" : ".");
    }
    ptx_parameters_free(parameters, count);
    return CONCORDIA_OK;
}

static const char *const bodies[][2] = {
    {"", "k ............ scalar ."},
    {"ld.param.u8 a, [s]; @p ld.param::entry.f32 b, [s + 0x8];", "k #.......#### scalar ."},
    {"{ ld.param.v2.u16 {a, b}, [s+4]; } ld.param.u64 c, [n];", "k ....####.... scalar ."},
    {"ld.param.s8 a, [e]; ld.global.u64 b, [s2+4]; // s\n", "k ............ scalar #"},
    {"mov.b64 a, s; ld.param.u8 b, [a];", "k ############ scalar #"},
    {"cvta.param.u64 a, n;", "k ############ scalar #"},
    {"ld.param.u64 a, [s+8];", "k ############ scalar #"},
    {"ld.param.u8 a, [s+-1];", "k ############ scalar #"},
    {"ld.param.u8 a, [s+2*2];", "k ############ scalar #"},
    {"ld.param.u8 a, [n+8];", "k ############ scalar #"},
    {"ld.param.u8 a, [1+s];", "k ############ scalar #"},
    {"ld.param.u8 a, [s2]; prefetch.param [s];", "k ############ scalar #"},
    {"call f, (s);", "k ############ scalar #"},
};

START_TEST(a_byte_counts_unless_it_is_certain_that_nothing_reads_it)
{
    char text[1000], picture[100] = "";
    snprintf(text, sizeof text,
             ".entry before(.param .u64 s) { ld.param.u64 a, [s]; } .entry none() { }\n"
             ".entry k(.param .align 4 .b32 s[3], .param .u64 .ptr .global .align 8 n,\n"
             "         .param .b8 e[1]) .maxntid 32, 1, 1 { %s }\n"
             ".func after(.param .b8 s[12]) { ld.param.u32 a, [s]; }",
             bodies[_i][0]);
    OK(ptx_find_structs(text, strlen(text), draw, picture));
    ck_assert_str_eq(picture, bodies[_i][1]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("parts");
    TCase *tests = test_case(suite, "journal");
    tcase_add_test(tests, what_is_written_is_read);
    tcase_add_test(tests, the_bytes_are_as_the_format_says);
    tcase_add_loop_test(tests, a_malformed_journal_is_damage, 0, 7);
    tests = test_case(suite, "structs");
    tcase_add_loop_test(tests, a_byte_counts_unless_it_is_certain_that_nothing_reads_it, 0,
                        COUNT_OF(bodies));
    return suite;
}
