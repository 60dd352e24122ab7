#include "policy/disruption/default-rules.h"

#include "common/image/attachments.h"
#include "common/image/registries.h"
#include "common/image/trust-policy.h"
#include "common/paths.h"

#define ANCHORS "/etc/pki/ca-trust/source/anchors/"
#define IRI "iri-registry.service"
#define KUBELET "kubelet.service"

/* The order is that of the restarts: trust first, then what relies on it. */
static const struct {
    const char *subject;
    gboolean daemon_reload;
    const char *restart[2];
    const char *reload;
} defaults[] = {
    {"/var/lib/kubelet/config.json"},
    {"/etc/nmstate/openshift"},
    {ANCHORS "iri-root-ca.crt", .restart = {MCA_CA_TRUST_UNIT}},
    {ANCHORS "openshift-config-user-ca-bundle.crt", .restart = {MCA_CA_TRUST_UNIT, MCA_CRIO_UNIT}},
    {MCA_RECORDS_DIR "/no-reboot/containers-gpg.pub", .reload = MCA_CRIO_UNIT},
    {MCA_TRUST_POLICY_FILE, .reload = MCA_CRIO_UNIT},
    {MCA_ATTACHMENTS_DIRECTORY, .reload = MCA_CRIO_UNIT},
    {"/etc/crio/policies", .reload = MCA_CRIO_UNIT},
    {MCA_REGISTRIES_CONF, .reload = MCA_CRIO_UNIT},
    {"/etc/kubernetes/credential-providers", .restart = {KUBELET}},
    {MCA_UNITS_DIR "/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf", TRUE, {KUBELET}},
    {"/etc/iri-registry", .restart = {IRI}},
    {"/usr/local/bin/load-registry-image.sh", .restart = {IRI}},
    {IRI, TRUE, {IRI}},
    {NULL},
};

McaRule *
mca_rule_new(McaRuleKind kind, const char *subject)
{
    McaRule *rule = g_new(McaRule, 1);
    *rule = (McaRule){kind, g_strdup(subject), mca_actions_new()};
    return rule;
}

void
mca_rule_free(McaRule *rule)
{
    g_free(rule->subject);
    g_ptr_array_unref(rule->actions);
    g_free(rule);
}

GPtrArray *
mca_default_rules_new(void)
{
    GPtrArray *rules = g_ptr_array_new_with_free_func((GDestroyNotify)mca_rule_free);

    for (gsize i = 0; i < G_N_ELEMENTS(defaults); i++) {
        const char *subject = defaults[i].subject;
        McaRuleKind kind = subject == NULL   ? MCA_RULE_SSHKEY
                           : *subject == '/' ? MCA_RULE_FILE
                                             : MCA_RULE_UNIT;
        McaRule *rule = mca_rule_new(kind, subject);

        rule->is_default = TRUE;
        rule->special = g_strcmp0(subject, MCA_REGISTRIES_CONF) == 0;
        if (defaults[i].daemon_reload)
            mca_actions_add(rule->actions, MCA_ACTION_DAEMON_RELOAD, NULL, NULL);
        for (gsize k = 0; k < G_N_ELEMENTS(defaults[i].restart) && defaults[i].restart[k] != NULL; k++)
            mca_actions_add(rule->actions, MCA_ACTION_RESTART, defaults[i].restart[k], NULL);
        if (defaults[i].reload != NULL)
            mca_actions_add(rule->actions, MCA_ACTION_RELOAD, defaults[i].reload, NULL);
        g_ptr_array_add(rules, rule);
    }
    return rules;
}
