/* adjx_plan's command line. It needs no launcher. */
#include "tool.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BAD_PLAN = 1,
    BAD_USAGE = 2
};

static const char usage[] =
    "Usage: adjx_plan COMMAND [OPTIONS] FILE\n\n"
    "FILE is a plan's text or its image.\n\n"
    "  check      simulate every rank, and check that all sends and receives pair up\n"
    "  compile    write the image\n"
    "  show       list one rank's values, fields, sends and receives\n"
    "  graph      print the messages between ranks, for Graphviz\n\n"
    "  -n, --ranks N      the number of ranks (4, or as many as --rank needs)\n"
    "  -r, --rank R       the rank to show (0)\n"
    "  -D NAME=VALUE      set a symbol; NAME=1,2,3 sets a list\n"
    "  -o, --output FILE  where to write the image (FILE with a c appended)\n"
    "  --help, --version\n";

void die(int status, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "adjx_plan: %s%s\n", text, status == BAD_USAGE ? "; see --help" : "");
    exit(status);
}

void *allocate(size_t count, size_t each)
{
    void *const block = calloc(count, each);
    if (block == NULL)
        die(BAD_PLAN, "cannot allocate %zu bytes", count * each);
    return block;
}

static int64_t read_number(const char *what, const char *text, int64_t least, int64_t most)
{
    char *end = NULL;
    errno = 0;
    const int64_t number = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " ")] != '\0' || errno != 0 || number < least ||
        number > most)
        die(BAD_USAGE, "%s has \"%s\", which is not a whole number in its range", what, text);
    return number;
}

/* Cuts up `text`, and keeps pointers into it. */
static adjx_symbol_t read_symbol(char *text)
{
    const char *const name = strsep(&text, "=");
    if (text == NULL)
        die(BAD_USAGE, "-D %s has no value; write -D %s=VALUE", name, name);
    int64_t *const items = allocate(strlen(text) + 1, sizeof *items);
    size_t count = 0;
    while (text != NULL && *text != '\0')
        items[count++] = read_number(name, strsep(&text, ","), INT64_MIN, INT64_MAX);
    return (adjx_symbol_t){name, .list = items, .length = count};
}

static adjx_status_t check(adjx_plan_t plan, const request_t *request)
{
    const adjx_status_t status =
        adjx_plan_check(plan, request->symbol_count, request->symbols, request->ranks);
    if (status == ADJX_OK)
        printf("On %d rank(s), every send meets its receive and all slices are in bounds.\n",
               request->ranks);
    return status;
}

/* Through a draft, so that a failure leaves an older image whole. */
static void write_file(const char *path, const void *data, size_t bytes)
{
    struct stat found;
    char draft[PATH_MAX + 32];
    const bool is_special = lstat(path, &found) == 0 && !S_ISREG(found.st_mode);
    (void)snprintf(draft, sizeof draft, "%s.%d", path, (int)getpid());
    FILE *const file = is_special ? fopen(path, "wb") : fopen(draft, "wbx");
    const bool is_written = file != NULL && fwrite(data, 1, bytes, file) == bytes;
    if (file != NULL && fclose(file) == 0 && is_written && (is_special || rename(draft, path) == 0))
        return;
    const int cause = errno;
    if (file != NULL && !is_special)
        (void)unlink(draft);
    die(BAD_PLAN, "%s: cannot be written: %s", path, strerror(cause));
}

static adjx_status_t compile(adjx_plan_t plan, const request_t *request)
{
    char beside[PATH_MAX];
    struct stat input;
    struct stat output;
    (void)snprintf(beside, sizeof beside, "%sc", request->file);
    const char *const path = request->output != NULL ? request->output : beside;
    if (stat(request->file, &input) == 0 && stat(path, &output) == 0 &&
        input.st_dev == output.st_dev && input.st_ino == output.st_ino)
        die(BAD_USAGE, "the image would replace %s; name another file with -o", request->file);
    const void *image = NULL;
    size_t bytes = 0;
    const adjx_status_t status = adjx_plan_get_image(plan, &image, &bytes);
    if (status == ADJX_OK)
        write_file(path, image, bytes);
    return status;
}

typedef struct {
    const char *name;
    adjx_status_t (*run)(adjx_plan_t plan, const request_t *request);
    const char *options;
} command_t;

static const command_t commands[] = {{"check", check, "nD"},
                                     {"compile", compile, "o"},
                                     {"show", show_rank, "nrD"},
                                     {"graph", draw_graph, "nD"}};

static const command_t *find_command(const char *name)
{
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    die(BAD_USAGE, "there is no command %s", name);
}

static const command_t *read_arguments(int argc, char **argv, request_t *request)
{
    static const struct option options[] = {
        {"ranks", required_argument, NULL, 'n'},  {"rank", required_argument, NULL, 'r'},
        {"output", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {0}};
    bool is_given[UCHAR_MAX + 1] = {false};
    for (int option = 0; (option = getopt_long(argc, argv, "n:r:D:o:h", options, NULL)) != -1;) {
        is_given[option] = true;
        if (option == 'n')
            request->ranks = (int)read_number("--ranks", optarg, 1, INT_MAX);
        else if (option == 'r')
            request->rank = (int)read_number("--rank", optarg, 0, INT_MAX - 1);
        else if (option == 'D')
            request->symbols[request->symbol_count++] = read_symbol(optarg);
        else if (option == 'o')
            request->output = optarg;
        else if (option == '?')
            die(BAD_USAGE, "the options are wrong");
        else
            exit((option == 'h' ? fputs(usage, stdout) : printf("adjx_plan %s\n", adjx_version())) <
                 0);
    }
    if (argc - optind != 2)
        die(BAD_USAGE, "give a command and one file");
    const command_t *const command = find_command(argv[optind]);
    for (const char *option = "nrDo"; *option != '\0'; option++)
        if (is_given[(int)*option] && strchr(command->options, *option) == NULL)
            die(BAD_USAGE, "%s takes no -%c", command->name, *option);
    if (request->ranks == 0)
        request->ranks = request->rank < 4 ? 4 : request->rank + 1;
    request->file = argv[optind + 1];
    return command;
}

int main(int argc, char **argv)
{
    static request_t request;
    request.symbols = allocate((size_t)argc, sizeof *request.symbols);
    const command_t *const command = read_arguments(argc, argv, &request);
    adjx_plan_t plan = ADJX_PLAN_NULL;
    adjx_status_t status = adjx_plan_compile_file(request.file, ADJX_COMM_NULL, &plan);
    if (status == ADJX_OK)
        status = command->run(plan, &request);
    /* Without the call's name, the line starts as a compiler's does, and editors can follow it. */
    if (status != ADJX_OK)
        (void)fprintf(stderr, "%s\n", strchr(adjx_error_message(), ' ') + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        die(BAD_PLAN, "the output could not be written: %s", strerror(errno));
    return status == ADJX_OK ? 0 : BAD_PLAN;
}
