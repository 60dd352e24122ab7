#include "daemon/cli/aliases.h"

#include "common/text.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/once-from.h"
#include "daemon/host/locate.h"
#include "daemon/kube/kubeconfig.h"
#include "policy/plan/installed.h"

#include <stdio.h>
#include <sys/prctl.h>

#define POD_ROOT_MOUNT "/rootfs"

typedef enum {
    VERB_START = 1 << 0,
    VERB_FIRST_BOOT = 1 << 1,
    VERB_VERSION = 1 << 2,
    VERB_ANY = VERB_START | VERB_FIRST_BOOT | VERB_VERSION,
} Verb;

static const char *const verbs[] = {"start", "firstboot-complete-machineconfig", "version"};

typedef struct {
    const char *name;
    Verb verbs;
    gboolean is_switch; /* takes a value only after = */
} Flag;

static const Flag flags[] = {
    {"desired-configmap", VERB_START},
    {"kubeconfig", VERB_START},
    {"kubelet-healthz-enabled", VERB_START, TRUE},
    {"kubelet-healthz-endpoint", VERB_START},
    {"machineconfig-file", VERB_FIRST_BOOT},
    {"metrics-url", VERB_START},
    {"node-name", VERB_START},
    {"once-from", VERB_START},
    {"persist-nics", VERB_FIRST_BOOT, TRUE},
    {"root-mount", VERB_START | VERB_FIRST_BOOT},
    {"skip-reboot", VERB_START, TRUE},
    /* Ours. */
    {"force", VERB_START | VERB_FIRST_BOOT, TRUE},
    {"json", VERB_START | VERB_FIRST_BOOT, TRUE},
    {"os-backend", VERB_START | VERB_FIRST_BOOT},
    {"root", VERB_ANY},
    /* Accepted, to no effect. Those from "add-dir-header" on are klog's. */
    {"payload-version", VERB_ANY},
    {"tls-cipher-suites", VERB_START},
    {"tls-min-version", VERB_START},
    {"add-dir-header", VERB_ANY, TRUE},
    {"alsologtostderr", VERB_ANY, TRUE},
    {"log-backtrace-at", VERB_ANY},
    {"log-dir", VERB_ANY},
    {"log-file", VERB_ANY},
    {"log-file-max-size", VERB_ANY},
    {"log-flush-frequency", VERB_ANY},
    {"logtostderr", VERB_ANY, TRUE},
    {"one-output", VERB_ANY, TRUE},
    {"skip-headers", VERB_ANY, TRUE},
    {"skip-log-headers", VERB_ANY, TRUE},
    {"stderrthreshold", VERB_ANY},
    {"v", VERB_ANY},
    {"vmodule", VERB_ANY},
};

typedef struct {
    Verb verb;                               /* 0 if the line is not upstream's */
    const char *values[G_N_ELEMENTS(flags)]; /* NULL if not given */
    gboolean help;
} Line;

static const Flag *
find_flag(const char *name)
{
    for (const Flag *flag = flags; flag < flags + G_N_ELEMENTS(flags); flag++)
        if (g_str_equal(flag->name, name))
            return flag;
    return NULL;
}

/* NULL for an empty value too, as upstream has it. */
static const char *
get(const Line *line, const char *name)
{
    const char *value = line->values[find_flag(name) - flags];
    return mca_text_is_empty(value) ? NULL : value;
}

/* The spellings of Go's strconv.ParseBool(). */
static McaChoice
parse_switch(const char *value)
{
    static const char *const yes[] = {"1", "t", "T", "true", "True", "TRUE", NULL};
    static const char *const no[] = {"0", "f", "F", "false", "False", "FALSE", NULL};

    if (value != NULL && g_strv_contains(yes, value))
        return MCA_CHOICE_YES;
    return value != NULL && g_strv_contains(no, value) ? MCA_CHOICE_NO : MCA_CHOICE_UNSET;
}

static gboolean
is_on(const Line *line, const char *name)
{
    return parse_switch(get(line, name)) == MCA_CHOICE_YES;
}

/* Moves *@word on to the flag's value, if that is a word of its own. */
static gboolean
take_flag(Line *line, char ***word, GError **error)
{
    const char *text = **word + (g_str_has_prefix(**word, "--") ? 2 : 1);
    gboolean short_level = text[0] == 'v' && g_ascii_isdigit(text[1]);
    gsize length = short_level ? 1 : strcspn(text, "=");
    g_autofree char *name = g_strdelimit(g_strndup(text, length), "_", '-');
    const char *value = short_level ? text + 1 : text[length] == '=' ? text + length + 1 : NULL;
    const Flag *flag = find_flag(name);

    if (flag == NULL)
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "there is no flag --%s", name);
    if (value == NULL && !flag->is_switch && (*word)[1] == NULL)
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "--%s needs a value", name);
    if (value == NULL)
        value = flag->is_switch ? "true" : *++*word;
    if (flag->is_switch && parse_switch(value) == MCA_CHOICE_UNSET)
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "--%s is true or false", name);
    line->values[flag - flags] = value;
    return TRUE;
}

static gboolean
take_verb(Line *line, const char *word, GError **error)
{
    for (guint i = 0; i < G_N_ELEMENTS(verbs) && line->verb == 0; i++) {
        if (g_str_equal(word, verbs[i])) {
            line->verb = 1U << i;
            return TRUE;
        }
    }
    return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s is no flag; give one command", word);
}

static gboolean
parse(Line *line, char **argv, GError **error)
{
    for (char **word = argv + 1; *word != NULL; word++) {
        if (g_str_equal(*word, "--help") || g_str_equal(*word, "-h"))
            line->help = TRUE;
        else if (**word == '-' ? !take_flag(line, &word, error) : !take_verb(line, *word, error))
            return FALSE;
    }
    for (gsize i = 0; i < G_N_ELEMENTS(flags); i++)
        if (line->values[i] != NULL && (flags[i].verbs & line->verb) == 0)
            return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "--%s goes with another command",
                            flags[i].name);
    if (get(line, "desired-configmap") != NULL)
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "--desired-configmap is HyperShift's mode, which mcagent does not have; leave such "
                        "nodes to machine-config-daemon");
    return TRUE;
}

static gboolean
is_running_system(const char *root)
{
    g_autofree char *mark = g_build_filename(root, "run/systemd/system", NULL);
    return g_file_test(mark, G_FILE_TEST_IS_DIR);
}

/* Under --root a reboot is only played. On a live host seen from a pod, Done would then be a lie. */
static gboolean
choose_root(const Line *line, const char **root, GError **error)
{
    const char *mount = get(line, "root-mount");
    *root = get(line, "root");
    if (*root != NULL && mount != NULL && !g_str_equal(*root, mount))
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "--root-mount and --root differ; keep one");
    if (*root != NULL || g_strcmp0(mount, "/") == 0)
        return TRUE;

    if (is_running_system(mount != NULL ? mount : POD_ROOT_MOUNT))
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "the root mount %s is a running host, which mcagent does not manage from a "
                        "container; run it there, as mcagent.service",
                        mount != NULL ? mount : POD_ROOT_MOUNT);
    *root = mount;
    return TRUE;
}

/* Adds nothing without a @value. */
static void
add(GStrvBuilder *words, const char *option, const char *value)
{
    if (value == NULL)
        return;
    g_autofree char *word = g_strconcat(option, "=", value, NULL);
    g_strv_builder_add(words, word);
}

static void
add_switch(GStrvBuilder *words, const char *option, gboolean on)
{
    if (on)
        g_strv_builder_add(words, option);
}

static const char *
get_or_inherit(const Line *line, const char *name, const char *variable)
{
    const char *value = get(line, name) != NULL ? get(line, name) : g_getenv(variable);
    return mca_text_is_empty(value) ? NULL : value;
}

/* Upstream opens its files after a chroot. A path that the root mount lacks is taken as it is. */
static char *
locate(const Line *line, McaHost *host, const char *path)
{
    gboolean inside = path != NULL && path[0] == '/' && get(line, "root-mount") != NULL &&
                      mca_installed_has(&host->disk->tree, path);
    return inside ? mca_host_locate(host, path, NULL) : g_strdup(path);
}

static gboolean
translate_service(const Line *line, McaHost *host, GStrvBuilder *words, GError **error)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaSettings) settings = mca_settings_load(&host->disk->tree, findings);
    g_autofree char *kubeconfig = locate(line, host, get_or_inherit(line, "kubeconfig", "KUBECONFIG"));
    gboolean unwatched = parse_switch(get(line, "kubelet-healthz-enabled")) == MCA_CHOICE_NO;

    /* Upstream's service account may not write Nodes, so the kubelet's identity does that. */
    if (kubeconfig != NULL && settings->kubelet_kubeconfig == NULL &&
        mca_installed_has(&host->disk->tree, MCA_KUBELET_KUBECONFIG))
        add(words, "--kubelet-kubeconfig", MCA_KUBELET_KUBECONFIG);
    /* This verb always means a cluster, and a host has no pod's credentials to fall back on. */
    if (kubeconfig == NULL && settings->kubeconfig == NULL)
        kubeconfig = mca_host_locate(host, MCA_KUBELET_KUBECONFIG, NULL);
    if (kubeconfig == NULL && settings->kubeconfig == NULL)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE,
                        "there is no " MCA_KUBELET_KUBECONFIG "; pass --kubeconfig");

    add(words, "--kubeconfig", kubeconfig);
    add(words, "--node-name", get_or_inherit(line, "node-name", "NODE_NAME"));
    add(words, "--metrics-address", get(line, "metrics-url"));
    add(words, "--kubelet-health-url", unwatched ? "off" : get(line, "kubelet-healthz-endpoint"));
    return TRUE;
}

static gboolean
translate_start(const Line *line, const char *root, GStrvBuilder *words, GError **error)
{
    g_autoptr(McaHost) host = mca_host_open(root, error);
    if (host == NULL)
        return FALSE;

    g_autofree char *place = locate(line, host, get(line, "once-from"));
    add_switch(words, "--no-reboot", is_on(line, "skip-reboot"));
    if (place != NULL)
        return mca_once_from_translate(host, place, is_on(line, "force"), words, error);
    return translate_service(line, host, words, error);
}

static void
translate_first_boot(const Line *line, GStrvBuilder *words)
{
    const char *given = get(line, "machineconfig-file");
    g_autofree char *path = given != NULL ? g_canonicalize_filename(given, "/") : NULL;

    add(words, "--step", "first-boot");
    add(words, "--from", path);
}

/* Returns whether that is all that the line asks for. */
static gboolean
answer(const Line *line)
{
    if (line->help) {
        puts("This is one of machine-config-daemon's commands; see docs/openshift.md. Its flags:");
        for (const Flag *flag = flags; flag < flags + G_N_ELEMENTS(flags); flag++)
            if ((flag->verbs & line->verb) != 0)
                printf("  --%s%s\n", flag->name, flag->is_switch ? "" : " VALUE");
    } else if (line->verb == VERB_VERSION) {
        puts("MachineConfigDaemon " PACKAGE_VERSION "-" PACKAGE_NAME);
    } else if (is_on(line, "persist-nics")) {
        puts("Nothing to do: the update that changes the major release pins the interfaces' names.");
    } else {
        return FALSE;
    }
    return TRUE;
}

static gboolean
refuse(const Line *line, const GError *error, int *status)
{
    if (error->code != MCA_ERROR_INVALID_SETTINGS) {
        *status = mca_cli_fail(&(McaFlags){.json = is_on(line, "json")}, error);
        return FALSE;
    }
    g_autofree char *message = mca_text_printable(error->message);
    (void)fprintf(stderr, "mcagent: %s\nSee `mcagent %s --help`.\n", message,
                  verbs[g_bit_nth_lsf(line->verb, -1)]);
    *status = MCA_EXIT_USAGE;
    return FALSE;
}

gboolean
mca_aliases_translate(char **argv, GStrv *translated, int *status)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    const char *root = NULL;
    Line line = {0};

    /* Started through a link with upstream's name, the agent must not take itself for upstream's daemon. */
    (void)prctl(PR_SET_NAME, "mcagent");
    gboolean parsed = argv[0] != NULL && parse(&line, argv, &error);
    if (line.verb == 0) {
        *translated = g_strdupv(argv);
        return TRUE;
    }
    *status = MCA_EXIT_SUCCESS;
    if (parsed && answer(&line))
        return FALSE;
    if (!parsed || !choose_root(&line, &root, &error))
        return refuse(&line, error, status);

    g_strv_builder_add(words, argv[0]);
    add(words, "--root", root);
    add(words, "--os-backend", get(&line, "os-backend"));
    add_switch(words, "--json", is_on(&line, "json"));
    add_switch(words, "--force", is_on(&line, "force"));
    if (line.verb == VERB_FIRST_BOOT)
        translate_first_boot(&line, words);
    else if (!translate_start(&line, root, words, &error))
        return refuse(&line, error, status);
    *translated = g_strv_builder_end(words);
    return TRUE;
}
