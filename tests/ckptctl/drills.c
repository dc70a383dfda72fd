#include "tests/ckptctl/drills.h"

#include <string.h>

json_t *passing(const struct result *result)
{
    assert_code(result, 0);
    json_t *report = parse_report(result);
    ck_assert(json_is_true(field(report, "passed")));
    ck_assert(json_is_null(field(report, "failure")));
    return report;
}

json_t *failing(const struct result *result, const char *cause, const char *message)
{
    assert_code(result, 1);
    json_t *report = parse_report(result);
    ck_assert(json_is_false(field(report, "passed")));
    assert_contains(text_field(report, "failure.message"), message);
    ck_assert_str_eq(text_field(report, "failure.cause"), cause);
    return report;
}

int faults_with(json_t *report, const char *key, const char *value)
{
    int count = 0;
    json_t *faults = field(report, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++) {
        json_t *fault = json_array_get(faults, i);
        count +=
            json_is_true(field(fault, "counted")) && strcmp(text_field(fault, key), value) == 0;
    }
    return count;
}

json_int_t sum_over_faults(json_t *report, const char *key)
{
    json_int_t sum = 0;
    json_t *faults = field(report, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++)
        sum += count_field(json_array_get(faults, i), key);
    return sum;
}
