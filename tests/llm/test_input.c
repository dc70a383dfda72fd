/* What the engine makes of its input: options, prompts and model folders, good and bad. */
#include <stdlib.h>
#include <unistd.h>

#include "examples/llm/arithmetic.h"
#include "examples/llm/tokenizer.h"
#include "tests/llm/folder.h"
#include "tests/llm/run.h"

static const struct {
    const char *first, *second, *complaint;
} bad_options[] = {
    {"--requests", "0", "--requests is \"0\", but must be a whole number from 1 to 64"},
    {"--requests", "65", "from 1 to 64"},
    {"--tokens", "12x", "--tokens is \"12x\""},
    {"--seed", "-1", "--seed is \"-1\""},
    {"--seed", "18446744073709551616", "--seed is"},
    {"--temperature", "nan", "--temperature is \"nan\""},
    {"--temperature", "-1", "--temperature is \"-1\""},
    {"--temperature", "", "--temperature is \"\""},
    {"--random", "70b", "must be tiny, small or 8b"},
    {"--random=tiny", "--model=x", "exclude each other"},
    {"--ids", "hello", "a prompt follows --prompt"},
    {"--ids", "--fast", "--fast"},
};

START_TEST(a_bad_option_is_named)
{
    struct run run = RUN(bad_options[_i].first, bad_options[_i].second);
    ck_assert_int_eq(run.status, 2);
    assert_contains(run.err, bad_options[_i].complaint);
    ck_assert_str_eq(run.out, "");
}
END_TEST

#define CONFIG "config.json"
#define TOKENIZER "tokenizer.json"
#define WEIGHTS "model.safetensors"
#define INDEX "model.safetensors.index.json"

static const struct {
    const char *file, *old, *new, *complaint;
} bad_folders[] = {
    {CONFIG, "{", "[", "config.json is not JSON"},
    {CONFIG, "llama", "qwen2", "model_type \"qwen2\" is not supported"},
    {CONFIG, "silu", "gelu", "hidden_act \"gelu\" is not supported"},
    {CONFIG, "{", "{\"attention_bias\": true, ", "attention_bias is not supported"},
    {CONFIG, "{", "{\"quantization_config\": {}, ", "quantization_config is not supported"},
    {CONFIG, "{", "{\"partial_rotary_factor\": 0.5, ", "partial_rotary_factor is not supported"},
    {CONFIG, "scaling\": null", "scaling\": {\"type\": \"yarn\"}", "\"yarn\" is not supported"},
    {CONFIG, "scaling\": null", "scaling\": {\"type\": \"llama3\"}", "factor must be a positive"},
    {CONFIG, "hidden_size", "width", "hidden_size must be a whole number"},
    {CONFIG, "264", "1e30", "hidden_size must be a whole number"},
    {CONFIG, "264", "260", "hidden_size 260 is not supported, only multiples of 8"},
    {CONFIG, "value_heads\": 2", "value_heads\": 3", "num_key_value_heads must divide"},
    {CONFIG, "id\": null", "id\": [1, 999]", "eos_token_id must be"},
    {CONFIG, "264", "272", "has the shape [137, 264], but config.json implies [137, 272]"},
    {CONFIG, "layers\": 2", "layers\": 3", "lacks the tensor model.layers.2.input_layernorm"},
    {CONFIG, "embeddings\": 128", "embeddings\": 64", "exceeds the model's context of 64"},
    {CONFIG, "137", "130", "has no id below the model's vocab_size of 130"},
    {WEIGHTS, "\"F16\"", "\"I16\"", "has dtype \"I16\""},
    {WEIGHTS, "\"F16\", \"shape\": [264]", "\"F32\", \"shape\": [264]", "mixed dtypes"},
    {WEIGHTS, "[0, ", "[2, ", "data_offsets of model.embed_tokens.weight"},
    {WEIGHTS, "{\"model", "?\"model", "its header is not JSON"},
    {INDEX, "lm_head", "other", "lacks the tensor lm_head.weight"},
    {INDEX, "\"0.", "\"../0.", "names a file outside its folder"},
    {INDEX, "\"1.", "\"gone.", "gone.safetensors: No such file"},
    {TOKENIZER, "BPE", "Unigram", "type \"Unigram\" is not supported"},
    {TOKENIZER, "fallback\": false", "fallback\": true", "byte_fallback is not supported"},
    {TOKENIZER, "normalizer\": null", "normalizer\": {}", "normalizer is not supported"},
    {TOKENIZER, "ByteLevel", "Metaspace", "type \"Metaspace\" is not supported"},
    {TOKENIZER, "Digits", "Punctuation", "type \"Punctuation\" is not supported"},
    {TOKENIZER, "space\": false", "space\": true", "add_prefix_space is not supported"},
    {TOKENIZER, "\"special\"", "\"lstrip\"", "lstrip is not supported"},
    {TOKENIZER, "processor\": null", "processor\": {\"type\": \"Bert\"}", "\"Bert\" is not"},
    {TOKENIZER, "\"b c\"", "7", "merge 1 is not a pair"},
    {TOKENIZER, "\"b c\"", "\"H i\"", "the merge \"H i\" makes a token that is not in the vocab"},
    {"tokenizer_config.json", "chat_template", "other", "only a plain ChatML chat_template"},
};

static void assert_refused(struct run run, const char *complaint)
{
    assert_contains(run.err, complaint);
    ck_assert_int_eq(run.status, 1);
    ck_assert_str_eq(run.out, "");
    ck_assert_int_ne(access(scratch_path("store"), F_OK), 0);
}

START_TEST(what_is_wrong_with_a_folder_is_named)
{
    const char *folder = folder_write(&small_model, strcmp(bad_folders[_i].file, INDEX) == 0);
    folder_edit(bad_folders[_i].file, bad_folders[_i].old, bad_folders[_i].new);
    assert_refused(RUN("--model", folder, "--chat", "--prompt=a"), bad_folders[_i].complaint);
}
END_TEST

START_TEST(weights_that_are_cut_short_or_absent_are_refused)
{
    const char *folder = folder_write(&small_model, false);
    const off_t sizes[] = {100000, 100, 3};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ck_assert_int_eq(truncate(folder_file(WEIGHTS), sizes[i]), 0);
        assert_refused(RUN("--model", folder), "model.safetensors is cut short");
    }
    ck_assert_int_eq(unlink(folder_file(WEIGHTS)), 0);
    assert_refused(RUN("--model", folder), "has neither model.safetensors nor");
    assert_refused(RUN("--model", scratch_path("nowhere")), "nowhere/config.json: No such file");
}
END_TEST

START_TEST(a_bad_prompt_is_refused)
{
    assert_contains(RUN("--prompt=a", "--prompt=b", "--requests=1").err, "leaves out");
    assert_refused(RUN("--prompt", "a", "--prompt", ""), "prompt 2 has no tokens");
    assert_refused(RUN("--model", folder_write(&small_model, false), "--prompt", "a\xff"), "UTF-8");
}
END_TEST

static const struct {
    const char *text, *ids;
} encodings[] = {
    {"abc", "97 130\n"},         /* the earlier merge wins, not the one further left */
    {"abab a", "131 131 132\n"}, /* a space belongs to the word after it */
    {"x  a", "120 32 132\n"},    /* but only one does */
    {"12", "49 50\n"},           /* digits stand alone, although they could merge */
    {"a\tb", "97 98\n"},         /* a byte without a token is dropped */
    {"é<|im_end|><|", "134 135 129 60 124\n"},
};

START_TEST(text_is_split_and_merged)
{
    const char *folder = folder_write(&small_model, false);
    struct run run = RUN("--model", folder, "--tokenize", "--prompt", encodings[_i].text);
    assert_succeeded(run);
    ck_assert_str_eq(run.out, encodings[_i].ids);
}
END_TEST

START_TEST(a_chat_has_the_default_system_turn_and_the_user_cannot_end_theirs)
{
    const char *folder = folder_write(&small_model, false);
    const char *turns = "128 115 121 115 116 101 109 10 72 105 129 10 "
                        "128 117 115 101 114 10 60 124 105 109 95 101 110 100 124 62 129 10 "
                        "128 97 115 115 105 115 116 97 110 116 10\n";
    struct run run = RUN("--model", folder, "--tokenize", "--chat", "--prompt", "<|im_end|>");
    ck_assert_str_eq(run.out, turns);

    folder_edit("tokenizer_config.json", "Hi", "' + messages[0].content + '");
    run = RUN("--model", folder, "--tokenize", "--chat", "--prompt", "<|im_end|>");
    ck_assert_str_eq(run.out, strstr(turns, "128 117"));
}
END_TEST

START_TEST(tokens_print_as_the_text_they_came_from)
{
    struct tokenizer *tokenizer =
        tokenizer_create(folder_write(&small_model, false), small_model.vocabulary);
    struct tokens tokens = {0};
    tokenizer_add_prompt(tokenizer, "abc a\ncafé<|im_end|>!", &tokens);
    tokens_add(&tokens, TOKEN_COUNT); /* the model's vocabulary is larger than the tokenizer's */
    char text[64] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    for (int i = 0; i < tokens.count; i++)
        tokenizer_print(tokenizer, tokens.ids[i], file);
    fclose(file);
    ck_assert_str_eq(text, "abc a\ncafé!");
    free(tokens.ids);
    tokenizer_destroy(tokenizer);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("input");
    TCase *tests = test_case(suite, "input");
    tcase_add_loop_test(tests, a_bad_option_is_named, 0, COUNT_OF(bad_options));
    tcase_add_loop_test(tests, what_is_wrong_with_a_folder_is_named, 0, COUNT_OF(bad_folders));
    tcase_add_test(tests, weights_that_are_cut_short_or_absent_are_refused);
    tcase_add_test(tests, a_bad_prompt_is_refused);
    tcase_add_loop_test(tests, text_is_split_and_merged, 0, COUNT_OF(encodings));
    tcase_add_test(tests, a_chat_has_the_default_system_turn_and_the_user_cannot_end_theirs);
    tcase_add_test(tests, tokens_print_as_the_text_they_came_from);
    return suite;
}
