#include "transports/ucx/tls.h"

#include "core/base/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[1024];
} list_t;

/* The names that stand for sysv, each with the private transports that it stands for. */
static const char *const without_sysv[][2] = {
    {"sysv", "posix"},
    {"mm", "posix,xpmem"},
    {"sm", "posix,xpmem,knem,cma"},
    {"shm", "posix,xpmem,knem,cma"},
};

/* The setting may come from UCX's configuration file too, and UCX only prints it. */
static list_t read_list(const ucp_config_t *config)
{
    static const char start[] = "UCX_TLS=";
    list_t list = {"all"};
    char *report = NULL;
    size_t length = 0;
    FILE *const stream = open_memstream(&report, &length);
    if (stream == NULL)
        return list;
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    const char *const line = fclose(stream) == 0 ? strstr(report, start) : NULL;
    if (line != NULL)
        (void)sscanf(line + strlen(start), "%1023s", list.text);
    free(report);
    return list;
}

static void append(list_t *list, const char *names)
{
    const size_t used = strlen(list->text);
    (void)snprintf(list->text + used, sizeof list->text - used, "%s%s", used != 0 ? "," : "",
                   names);
}

ucs_status_t adjx_tls_leave_out_sysv(ucp_config_t *config)
{
    list_t list = read_list(config);
    if (strcmp(list.text, "all") == 0)
        return ucp_config_modify(config, "TLS", "^sysv");
    if (list.text[0] == '^') {
        append(&list, "sysv");
        return ucp_config_modify(config, "TLS", list.text);
    }
    list_t allowed = {""};
    bool has_changed = false;
    char *rest = NULL;
    for (const char *name = strtok_r(list.text, ",", &rest); name != NULL;
         name = strtok_r(NULL, ",", &rest)) {
        size_t i = 0;
        while (i < ADJX_COUNT_OF(without_sysv) && strcmp(name, without_sysv[i][0]) != 0)
            i++;
        has_changed |= i < ADJX_COUNT_OF(without_sysv);
        append(&allowed, i < ADJX_COUNT_OF(without_sysv) ? without_sysv[i][1] : name);
    }
    if (!has_changed)
        return UCS_OK;
    /* UCX would warn of each of those transports that this machine lacks. */
    const ucs_status_t status = ucp_config_modify(config, "WARN_INVALID_CONFIG", "n");
    return status == UCS_OK ? ucp_config_modify(config, "TLS", allowed.text) : status;
}

static bool allows(const char *list, const char *transport)
{
    const char *const names[] = {transport, "all", "sm", "shm", "mm"};
    bool is_named = false;
    for (size_t i = 0; i < ADJX_COUNT_OF(names); i++)
        is_named |= strstr(list, names[i]) != NULL;
    return is_named != (list[0] == '^');
}

bool adjx_tls_allows_shared_memory(void)
{
    const char *const list = getenv("UCX_TLS");
    return list == NULL || allows(list, "sysv") || allows(list, "posix");
}
