#include <getopt.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/output.h"
#include "tools/corpus/corpus.h"

static const char usage[] =
    "Usage: concordia-corpus [OPTION]... LIBRARY...\n\n"
    "Reads and instruments every PTX module of each library. Fails if one is refused, or if\n"
    "under 95% of a library's kernels are traceable.\n\n"
    "  --sample N      instead, have ptxas assemble N instrumented modules of each\n"
    "  --seed N        decides which (default: 1)\n"
    "  --largest SIZE  prefer modules up to this, since others are slow (default: 1M)\n"
    "  --registers     also report the growth in registers and spills\n"
    "  --ptxas PATH    the assembler (default: ptxas)\n"
    "  --help          print this and exit\n";

static bool read_option(int option, struct sample_options *sample)
{
    switch (option) {
    case 'n':
        return parse_count(optarg, &sample->modules) && sample->modules > 0;
    case 's':
        return parse_count(optarg, &sample->seed);
    case 'l':
        return parse_size(optarg, &sample->largest_bytes);
    case 'r':
        sample->weigh_registers = true;
        return true;
    case 'p':
        sample->ptxas = optarg;
        return true;
    default:
        return false;
    }
}

static int complain(int code)
{
    fflush(stdout);
    fputs("concordia-corpus: ", stderr);
    print_plain(stderr, error_message(), strlen(error_message()));
    fputc('\n', stderr);
    return code;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"sample", required_argument, NULL, 'n'},
        {"seed", required_argument, NULL, 's'},
        {"largest", required_argument, NULL, 'l'},
        {"registers", no_argument, NULL, 'r'},
        {"ptxas", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct sample_options sample = {.seed = 1, .largest_bytes = MIB, .ptxas = "ptxas"};
    for (int option, index; (option = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
        }
        if (!read_option(option, &sample))
            return complain(fail(EXIT_USAGE, "--%s cannot be \"%s\"", options[index].name, optarg));
    }
    if (optind == argc)
        return complain(fail(EXIT_USAGE, "name a library, or try --help"));
    if (sample.weigh_registers && !sample.modules)
        return complain(fail(EXIT_USAGE, "--registers needs --sample"));

    int code = EXIT_SUCCESS;
    for (int i = optind; i < argc; i++) {
        print_field("library", "%s", argv[i]);
        fflush(stdout);
        if (sample.modules ? sample_assemble(argv[i], &sample) : census_take(argv[i]))
            code = complain(EXIT_FAILURE);
    }
    return code;
}
