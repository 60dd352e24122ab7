/* The agent's units, in trees in memory. test_loader.py has the programs' side. */
#include "common/host/overlay.h"
#include "policy/startup/agent-start.h"

#include <elf.h>
#include <string.h>

#define UNITS "/usr/lib/systemd/system/"
#define DROP_IN "/etc/systemd/system/mcagent.service.d/50-test.conf"
#define RUNS(command) "[Service]\nExecStart=\nExecStart=" command "\n"
#define LINK_TO "-> "

static void
set(McaTree *tree, const char *path, McaInode *taken)
{
    g_autoptr(McaInode) inode = taken;
    g_autoptr(McaInode) directory = mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0);
    g_autofree char *parent = g_strdup(path);
    while (strrchr(parent, '/') != parent) {
        *strrchr(parent, '/') = '\0';
        mca_overlay_set(tree, parent, directory);
    }
    mca_overlay_set(tree, path, inode);
}

/* With no @text, removes @path. */
static void
put(McaTree *tree, const char *path, const char *text)
{
    g_autoptr(GBytes) contents = text != NULL ? g_bytes_new(text, strlen(text)) : NULL;
    if (text == NULL)
        set(tree, path, mca_inode_new_absent());
    else if (g_str_has_prefix(text, LINK_TO))
        set(tree, path, mca_inode_new_symlink(text + strlen(LINK_TO), 0, 0));
    else
        set(tree, path, mca_inode_new_file(contents, 0755, 0, 0));
}

static McaTree *
make_host(void)
{
    const Elf64_Ehdr header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB},
                               .e_type = GUINT16_TO_LE(ET_EXEC),
                               .e_machine = GUINT16_TO_LE(EM_X86_64)};
    g_autoptr(GBytes) program = g_bytes_new(&header, sizeof(header));
    McaTree *tree = mca_overlay_new(NULL);
    set(tree, "/usr/bin/mcagent", mca_inode_new_file(program, 0755, 0, 0));
    set(tree, "/var/usrlocal/bin/local agent", mca_inode_new_file(program, 0755, 0, 0));
    put(tree, "/usr/local", LINK_TO "../var/usrlocal");
    put(tree, UNITS "mcagent.service", "[Service]\nExecStart=/usr/bin/mcagent\n");
    put(tree, UNITS "mcagent-commit.service", "[Service]\nExecStop=/usr/bin/mcagent --step=shutdown\n");
    put(tree, UNITS "mcagent-repair.service", "[Service]\nExecStart=/usr/bin/mcagent --step=boot");
    put(tree, UNITS "multi-user.target.wants/mcagent.service", LINK_TO "../mcagent.service");
    put(tree, "/etc/sysconfig/libraries", "LD_LIBRARY_PATH=/opt/lib\n");
    put(tree, "/etc/sysconfig/proxy", "HTTPS_PROXY=proxy\n");
    return tree;
}

typedef struct {
    const char *name;
    const char *path;
    const char *text;
    const char *fault;
    const char *doubt;
} Case;

static const Case cases[] = {
    {"unrelated", "/etc/motd", "hello"},
    {"no-program", "/usr/bin/mcagent", NULL, "the program /usr/bin/mcagent is missing"},
    {"no-unit", UNITS "mcagent-commit.service", NULL, "mcagent-commit.service is missing"},
    {"masked", "/etc/systemd/system/mcagent.service", LINK_TO "/dev/null", "missing or masked"},
    {"emptied", "/etc/systemd/system/mcagent.service", "", "mcagent.service has no ExecStart="},
    {"disabled", UNITS "multi-user.target.wants/mcagent.service", NULL, "mcagent.service is not enabled"},
    {"other-program", DROP_IN, RUNS("/opt/agent --flag"), "/opt/agent is missing"},
    {"local-program", DROP_IN, RUNS("\"/usr/local/bin/local agent\" --flag")},
    {"prefixes", DROP_IN, RUNS("+@/usr/bin/mcagent name")},
    {"on-the-path", DROP_IN, RUNS("mcagent")},
    {"off-the-path", DROP_IN, RUNS("other"), "/usr/bin/other is missing"},
    {"continued", DROP_IN, RUNS("\\\n# a comment\n  /usr/bin/mcagent \\\n --flag")},
    {"windows", DROP_IN, "[Service]\r\nExecStart=\r\nExecStart = \\\r\n /usr/bin/mcagent\r\n"},
    {"not-utf-8", DROP_IN, "# caf\xe9\n" RUNS("/opt/agent"), "/opt/agent is missing"},
    {"commented-out", DROP_IN, "[Service]\n#ExecStart=\n;ExecStart=/opt/agent\n"},
    {"no-section", DROP_IN, "ExecStart=/opt/agent\n[X-Notes]\nExecStart=\n"},
    {"byte-order-mark", DROP_IN, "\xef\xbb\xbf" RUNS("/opt/agent"), "/opt/agent is missing"},
    {"no-drop-in", DROP_IN ".orig", RUNS("/opt/agent")},
    {"optional-extra", UNITS "mcagent-repair.service.d/a.conf", "[Service]\nExecStart=-/opt/extra\n"},
    {"family", UNITS "mcagent-.service.d/a.conf", "[Service]\nExecStop=\n",
     "commit.service has no ExecStop="},
    {"all-services", UNITS "service.d/a.conf", RUNS("/opt/agent"), "/opt/agent is missing"},
    {"proxy", DROP_IN, RUNS("/opt/agent") "EnvironmentFile=/etc/sysconfig/proxy\n", "/opt/agent is missing"},
    {"unit-in-var", "/var/usrlocal/lib/systemd/system/mcagent.service", RUNS("mcagent"), NULL, "is in /var"},
    {"specifier", DROP_IN, RUNS("/opt/%N"), NULL, "needs expanding"},
    {"own-root", DROP_IN, RUNS("/opt/agent") "RootDirectory=/srv\n", NULL, "RootDirectory="},
    {"own-libraries", DROP_IN, "[Service]\nEnvironmentFile=-/etc/sysconfig/lib*\n", NULL, "LD_LIBRARY_PATH"},
};

static void
test_case(gconstpointer data)
{
    const Case *test = data;
    g_autoptr(McaTree) before = make_host();
    g_autoptr(McaTree) after = mca_overlay_new(before);
    put(after, test->path, test->text);

    for (gboolean new_deployment = FALSE; new_deployment <= TRUE; new_deployment++) {
        g_autoptr(McaFindings) findings = mca_findings_new();
        mca_agent_start_check(before, after, new_deployment, "x86_64", findings);
        g_assert_cmpuint(findings->problems->len, ==, test->fault != NULL);
        g_assert_cmpuint(findings->warnings->len, ==, test->doubt != NULL && new_deployment);
        if (test->fault != NULL) {
            const GError *problem = findings->problems->pdata[0];
            g_assert_error(problem, MCA_ERROR, MCA_ERROR_AGENT_MISSING);
            g_assert_nonnull(strstr(problem->message, test->fault));
        }
        if (findings->warnings->len > 0)
            g_assert_nonnull(strstr(findings->warnings->pdata[0], test->doubt));
    }
}

static gboolean
starts(McaTree *tree, gboolean new_deployment, const char *machine)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    mca_agent_start_check(tree, tree, new_deployment, machine, findings);
    return mca_findings_ok(findings);
}

static void
test_only_a_new_deployment_needs_what_the_host_lacks(void)
{
    g_autoptr(McaTree) empty = mca_overlay_new(NULL);
    g_assert_true(starts(empty, FALSE, "x86_64"));
    g_assert_false(starts(empty, TRUE, "x86_64"));
}

static void
test_the_program_must_fit_the_host(void)
{
    g_autoptr(McaTree) host = make_host();
    g_assert_false(starts(host, TRUE, "aarch64"));
}

static void
test_drop_ins_go_by_name_and_etc_hides_usr(void)
{
    g_autoptr(McaTree) host = make_host();
    put(host, DROP_IN, RUNS("/usr/bin/mcagent"));
    put(host, UNITS "mcagent.service.d/40-earlier.conf", RUNS("/opt/agent"));
    put(host, UNITS "mcagent.service.d/50-test.conf", RUNS("/opt/agent"));
    g_assert_true(starts(host, TRUE, "x86_64"));
    put(host, UNITS "mcagent.service.d/60-later.conf", RUNS("/opt/agent"));
    g_assert_false(starts(host, TRUE, "x86_64"));
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/agent-start/change/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/agent-start/only-a-new-deployment-needs-what-the-host-lacks",
                    test_only_a_new_deployment_needs_what_the_host_lacks);
    g_test_add_func("/agent-start/the-program-must-fit-the-host", test_the_program_must_fit_the_host);
    g_test_add_func("/agent-start/drop-ins-go-by-name-and-etc-hides-usr",
                    test_drop_ins_go_by_name_and_etc_hides_usr);
    return g_test_run();
}
