#include "common/document/template.h"

#include <string.h>

typedef gboolean (*Judge)(const char *text);

static gboolean
encloses(const char *text, const char *opening, const char *closing)
{
    const char *start = strstr(text, opening);
    return start != NULL && strstr(start, closing) != NULL;
}

static gboolean
has_braces(const char *text)
{
    return encloses(text, "{{", "}}");
}

gboolean
mca_template_is_unfilled(const char *text)
{
    return has_braces(text) || encloses(text, "${", "}");
}

/* How the strings in and below the field @key are judged; NULL if it says nothing about them. */
static Judge
choose_judge(const char *key)
{
    static const char *const literal[] = {
        /* clang-format off */
        "name", "labels", "matchLabels", "path", "source", "mode", "enabled", "passwordHash", "extensions",
        "kernelType", "osImageURL", "baseOSExtensionsContainerImage", "osImage", "osExtensionsImage",
        "defaultStream", "server", "token", "tokenFile", "certificate-authority", "certificate-authority-data",
        "client-certificate", "client-certificate-data", "client-key", "client-key-data", NULL,
        /* clang-format on */
    };
    /* GRUB and a key's forced command have variables of their own. */
    static const char *const with_variables[] = {"kernelArguments", "sshAuthorizedKeys", "target", NULL};

    if (g_strv_contains(literal, key))
        return mca_template_is_unfilled;
    return g_strv_contains(with_variables, key) ? has_braces : NULL;
}

static json_t *
find(json_t *value, Judge judge, const char **key)
{
    const char *name;
    size_t i;
    json_t *child, *found;

    if (json_is_string(value))
        return judge != NULL && judge(json_string_value(value)) ? value : NULL;

    json_array_foreach (value, i, child)
        if ((found = find(child, judge, key)) != NULL)
            return found;
    json_object_foreach (value, name, child) {
        if ((found = find(child, judge != NULL ? judge : choose_judge(name), key)) == NULL)
            continue;
        if (judge == NULL && *key == NULL)
            *key = name;
        return found;
    }
    return NULL;
}

json_t *
mca_template_find(json_t *document, const char **key)
{
    *key = NULL;
    return find(document, NULL, key);
}
