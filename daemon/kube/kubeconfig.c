#include "daemon/kube/kubeconfig.h"

#include "common/document/document.h"
#include "common/document/template.h"
#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXEC_GROUP "client.authentication.k8s.io"
#define MAX_FILE_MIB 4
#define MAX_FILE_BYTES (MAX_FILE_MIB * MCA_MIB)

typedef struct {
    const char *path;
    McaPlaces *places;
    json_t *root;
} Reader;

G_GNUC_PRINTF(5, 6)
static gboolean
refuse(const Reader *reader, const json_t *object, const char *field, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *problem = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *place = mca_places_describe(reader->places, json_object_get(object, field), object);
    return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s: %s: %s", place, field, problem);
}

static GBytes *
read_descriptor(int fd, const char **problem)
{
    /* A pipe could block the main loop, and could not be read again for the next request. */
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || (gsize)status.st_size > MAX_FILE_BYTES) {
        *problem = "not a regular file of at most " G_STRINGIFY(MAX_FILE_MIB) " MiB";
        return NULL;
    }

    g_autofree char *data = g_malloc(status.st_size + 1);
    gssize size = read(fd, data, status.st_size);
    if (size < 0) {
        *problem = g_strerror(errno);
        return NULL;
    }
    return g_bytes_new_take(g_steal_pointer(&data), size);
}

static GBytes *
read_file(const char *path, const char **problem)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        *problem = g_strerror(errno);
        return NULL;
    }
    GBytes *bytes = read_descriptor(fd, problem);
    close(fd);
    return bytes;
}

/* Whether @text begins as PEM, PEM in base64 or a JSON web token does. Such a "path" must not be quoted. */
static gboolean
looks_like_credential(const char *text)
{
    return g_str_has_prefix(text, "-----BEGIN") || g_str_has_prefix(text, "LS0tLS1CRUdJT") ||
           g_str_has_prefix(text, "eyJ");
}

static char *
locate(const Reader *reader, const char *name)
{
    g_autofree char *directory = g_path_get_dirname(reader->path);
    return g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(directory, name, NULL);
}

static GBytes *
read_named_file(const Reader *reader, const json_t *object, const char *field, GError **error)
{
    const char *name = mca_json_get_string(object, field);
    if (looks_like_credential(name))
        return mca_null(refuse(reader, object, field, error, "holds a credential; give the path of a file"));

    g_autofree char *path = locate(reader, name);
    const char *problem = NULL;
    GBytes *bytes = read_file(path, &problem);
    if (bytes == NULL)
        refuse(reader, object, field, error, "%s: %s; correct the path", path, problem);
    return bytes;
}

static gboolean
check_strings(const Reader *reader, const json_t *object, const char *const *fields, GError **error)
{
    for (; *fields != NULL; fields++) {
        json_t *value = mca_json_get(object, *fields);
        if (value != NULL && !json_is_string(value))
            return refuse(reader, object, *fields, error, "is %s; write a string",
                          mca_json_describe_type(json_typeof(value)));
    }
    return TRUE;
}

/* Reads @file_field or, by preference, its twin that ends in -data. With neither, *@pem stays NULL. */
static gboolean
read_pem(const Reader *reader, const json_t *object, const char *file_field, GBytes **pem, GError **error)
{
    g_autofree char *data_field = g_strconcat(file_field, "-data", NULL);
    if (!check_strings(reader, object, (const char *[]){file_field, data_field, NULL}, error))
        return FALSE;

    const char *encoded = mca_json_get_string(object, data_field);
    if (encoded != NULL) {
        gsize size;
        guchar *data = g_base64_decode(encoded, &size);
        *pem = g_bytes_new_take(data, size);
    } else if (mca_json_get_string(object, file_field) != NULL) {
        *pem = read_named_file(reader, object, file_field, error);
        if (*pem == NULL)
            return FALSE;
    } else {
        return TRUE;
    }

    g_autofree char *text = mca_text_from_bytes(*pem);
    if (strstr(text, "-----BEGIN ") != NULL)
        return TRUE;
    if (encoded != NULL)
        return refuse(reader, object, data_field, error, "is not PEM in base64; use `base64 -w0 FILE`");
    return refuse(reader, object, file_field, error, "the file is not PEM; name one that is");
}

/* Follows @field of @object to the entry of that name in the list of @kind: cluster, user or context. */
static json_t *
follow(const Reader *reader, const json_t *object, const char *field, const char *kind, GError **error)
{
    g_autofree char *list = g_strconcat(kind, "s", NULL);
    const char *name = mca_json_get_string(object, field);
    size_t i;
    json_t *entry;

    if (name == NULL)
        return mca_null(refuse(reader, object, field, error, "is not set; name one of the %s", list));
    json_array_foreach (mca_json_get(reader->root, list), i, entry) {
        if (g_strcmp0(mca_json_get_string(entry, "name"), name) != 0)
            continue;
        if (!json_is_object(mca_json_get(entry, kind)))
            return mca_null(refuse(reader, entry, kind, error, "is not set; write a mapping"));
        return mca_json_get(entry, kind);
    }
    return mca_null(refuse(reader, object, field, error,
                           "there is no %s \"%s\"; add it to %s, or name another", kind, name, list));
}

static gboolean
read_cluster(const Reader *reader, const json_t *cluster, McaKubeconfig *config, GError **error)
{
    if (!check_strings(reader, cluster, (const char *[]){"tls-server-name", "proxy-url", NULL}, error))
        return FALSE;

    const char *server = mca_json_get_string(cluster, "server");
    config->server = server != NULL ? g_uri_parse(server, G_URI_FLAGS_ENCODED, NULL) : NULL;
    if (config->server == NULL || strcmp(g_uri_get_scheme(config->server), "https") != 0 ||
        mca_text_is_empty(g_uri_get_host(config->server)) || g_uri_get_userinfo(config->server) != NULL)
        return refuse(reader, cluster, "server", error, "is no https address; write https://HOST:PORT");
    config->tls_server_name = g_strdup(mca_json_get_string(cluster, "tls-server-name"));
    config->proxy = g_strdup(mca_json_get_string(cluster, "proxy-url"));

    const char *insecure_field = "insecure-skip-tls-verify";
    json_t *insecure = mca_json_get(cluster, insecure_field);
    if (insecure != NULL && !json_is_boolean(insecure))
        return refuse(reader, cluster, insecure_field, error, "write true or false, without quotes");
    config->insecure = json_is_true(insecure);

    if (!read_pem(reader, cluster, "certificate-authority", &config->authority, error))
        return FALSE;
    if (config->insecure && config->authority != NULL)
        return refuse(reader, cluster, insecure_field, error,
                      "contradicts the certificate authority; remove one of them");
    return TRUE;
}

gboolean
mca_kubeconfig_is_token(const char *text)
{
    const char *end = text;
    while (g_ascii_isgraph(*end))
        end++;
    return end != text && *end == '\0';
}

static gboolean
read_token(const Reader *reader, const json_t *user, McaKubeconfig *config, GError **error)
{
    if (!check_strings(reader, user, (const char *[]){"token", "tokenFile", NULL}, error))
        return FALSE;

    /* As in kubectl the file wins, since that is the one that rotates. */
    gboolean from_file = mca_json_get_string(user, "tokenFile") != NULL;
    if (from_file) {
        g_autoptr(GBytes) bytes = read_named_file(reader, user, "tokenFile", error);
        if (bytes == NULL)
            return FALSE;
        config->token = mca_text_from_bytes(bytes);
    } else {
        config->token = g_strdup(mca_json_get_string(user, "token"));
    }
    if (config->token != NULL && !mca_kubeconfig_is_token(g_strstrip(config->token)))
        return refuse(reader, user, from_file ? "tokenFile" : "token", error,
                      "the token is not one word of ASCII; copy it again");
    return TRUE;
}

static gboolean
read_command(const Reader *reader, const json_t *exec, GStrv *argv, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const char *command = mca_json_get_string(exec, "command");
    json_t *args = mca_json_get(exec, "args");
    size_t i;
    json_t *arg;

    if (command == NULL)
        return refuse(reader, exec, "command", error, "is not set; name the plugin");
    g_autofree char *path = strchr(command, '/') != NULL ? locate(reader, command) : g_strdup(command);
    g_strv_builder_add(builder, path);

    gboolean sound = args == NULL || json_is_array(args);
    json_array_foreach (args, i, arg)
        if ((sound = sound && json_is_string(arg)))
            g_strv_builder_add(builder, json_string_value(arg));
    *argv = g_strv_builder_end(builder);
    return sound || refuse(reader, exec, "args", error, "is no list of strings; put each in quotes");
}

static json_t *
describe_cluster(const json_t *cluster, const McaKubeconfig *config)
{
    gsize size = 0;
    const guchar *pem = config->authority != NULL ? g_bytes_get_data(config->authority, &size) : NULL;
    g_autofree char *authority = pem != NULL ? g_base64_encode(pem, size) : NULL;
    json_t *own = NULL;
    size_t i;
    json_t *extension;

    json_array_foreach (mca_json_get(cluster, "extensions"), i, extension)
        if (g_strcmp0(mca_json_get_string(extension, "name"), EXEC_GROUP "/exec") == 0)
            own = mca_json_get(extension, "extension");
    return json_pack("{s:s, s:s*, s:b, s:s*, s:s*, s:O*}", "server", mca_json_get_string(cluster, "server"),
                     "tls-server-name", config->tls_server_name, "insecure-skip-tls-verify", config->insecure,
                     "certificate-authority-data", authority, "proxy-url", config->proxy, "config", own);
}

static gboolean
read_environment(const Reader *reader, const json_t *exec, const json_t *cluster, McaKubeconfig *config,
                 GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    json_t *variables = mca_json_get(exec, "env");
    gboolean sound = variables == NULL || json_is_array(variables);
    size_t i;
    json_t *variable;

    json_array_foreach (variables, i, variable) {
        const char *name = mca_json_get_string(variable, "name");
        const char *value = json_string_value(mca_json_get(variable, "value"));
        sound = sound && name != NULL && strchr(name, '=') == NULL && value != NULL;
        g_autofree char *entry = sound ? g_strconcat(name, "=", value, NULL) : NULL;
        if (sound)
            g_strv_builder_add(builder, entry);
    }

    json_t *described =
        json_is_true(mca_json_get(exec, "provideClusterInfo")) ? describe_cluster(cluster, config) : NULL;
    g_autoptr(json_t) info =
        json_pack("{s:s, s:s, s:{s:b, s:o*}}", "apiVersion", config->exec->api_version, "kind",
                  "ExecCredential", "spec", "interactive", FALSE, "cluster", described);
    g_autoptr(GBytes) bytes = mca_json_dump(info, JSON_COMPACT);
    g_autofree char *text = mca_text_from_bytes(bytes);
    g_autofree char *entry = g_strconcat("KUBERNETES_EXEC_INFO=", text, NULL);
    g_strv_builder_add(builder, entry);
    config->exec->environment = g_strv_builder_end(builder);
    return sound || refuse(reader, exec, "env", error, "write a list of name and value, both strings");
}

static gboolean
read_exec(const Reader *reader, const json_t *exec, const json_t *cluster, McaKubeconfig *config,
          GError **error)
{
    const char *version = mca_json_get_string(exec, "apiVersion");
    if (g_strcmp0(version, EXEC_GROUP "/v1") != 0 && g_strcmp0(version, EXEC_GROUP "/v1beta1") != 0)
        return refuse(reader, exec, "apiVersion", error, "write " EXEC_GROUP "/v1 or v1beta1");
    if (g_strcmp0(mca_json_get_string(exec, "interactiveMode"), "Always") == 0)
        return refuse(reader, exec, "interactiveMode", error,
                      "a service has no terminal; use a plugin that needs none, and write Never");

    config->exec = g_new0(McaExec, 1);
    config->exec->api_version = g_strdup(version);
    config->exec->install_hint = g_strdup(mca_json_get_string(exec, "installHint"));
    return read_command(reader, exec, &config->exec->argv, error) &&
           read_environment(reader, exec, cluster, config, error);
}

static gboolean
read_user(const Reader *reader, const json_t *user, const json_t *cluster, McaKubeconfig *config,
          GError **error)
{
    static const char *const unsupported[] = {"auth-provider", "username", "password", "as"};

    for (gsize i = 0; i < G_N_ELEMENTS(unsupported); i++)
        if (mca_json_get(user, unsupported[i]) != NULL)
            return refuse(reader, user, unsupported[i], error,
                          "is not supported; use token, tokenFile, client-certificate or exec");

    if (!read_token(reader, user, config, error) ||
        !read_pem(reader, user, "client-certificate", &config->certificate, error) ||
        !read_pem(reader, user, "client-key", &config->key, error))
        return FALSE;
    if ((config->certificate == NULL) != (config->key == NULL))
        return refuse(reader, user, config->key == NULL ? "client-key" : "client-certificate", error,
                      "is not set; give both certificate and key");
    /* As in kubectl, these win over a plugin. */
    if (config->token != NULL || config->certificate != NULL)
        return TRUE;
    if (mca_json_get(user, "exec") != NULL)
        return read_exec(reader, mca_json_get(user, "exec"), cluster, config, error);
    return refuse(reader, user, "user", error,
                  "has no credentials; set token, tokenFile, client-certificate or exec");
}

/* Only the cluster and the user in use count: a shared file may hold others. */
static gboolean
check_filled_in(const Reader *reader, json_t *entry, GError **error)
{
    const char *key;
    json_t *value = mca_template_find(entry, &key);
    if (value == NULL)
        return TRUE;

    g_autofree char *place = mca_places_describe(reader->places, value, entry);
    return mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s: %s " MCA_TEMPLATE_FAULT, place, key);
}

static json_t *
parse(const char *path, McaPlaces *places, GError **error)
{
    const char *problem = NULL;
    g_autoptr(GBytes) bytes = read_file(path, &problem);
    if (bytes == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "kubeconfig %s: %s; correct the path",
                                 path, problem));

    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) documents = mca_document_parse(bytes, path, places, &cause);
    if (documents == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s", cause->message));
    if (json_array_size(documents) != 1 || !json_is_object(json_array_get(documents, 0)))
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                                 "%s: not a kubeconfig; write one mapping with clusters, users and contexts",
                                 path));
    return json_incref(json_array_get(documents, 0));
}

McaKubeconfig *
mca_kubeconfig_load(const char *path, GError **error)
{
    g_autoptr(McaPlaces) places = mca_places_new();
    g_autoptr(json_t) root = parse(path, places, error);
    if (root == NULL)
        return NULL;

    Reader reader = {path, places, root};
    json_t *context = follow(&reader, root, "current-context", "context", error);
    if (context == NULL)
        return NULL;

    g_autoptr(McaKubeconfig) config = g_new0(McaKubeconfig, 1);
    json_t *cluster = follow(&reader, context, "cluster", "cluster", error);
    if (cluster == NULL || !check_filled_in(&reader, cluster, error) ||
        !read_cluster(&reader, cluster, config, error))
        return NULL;
    json_t *user = follow(&reader, context, "user", "user", error);
    if (user == NULL || !check_filled_in(&reader, user, error) ||
        !read_user(&reader, user, cluster, config, error))
        return NULL;
    return g_steal_pointer(&config);
}

static void
exec_free(McaExec *exec)
{
    g_strfreev(exec->argv);
    g_strfreev(exec->environment);
    g_free(exec->api_version);
    g_free(exec->install_hint);
    g_free(exec);
}

void
mca_kubeconfig_free(McaKubeconfig *config)
{
    if (config == NULL)
        return;
    g_clear_pointer(&config->server, g_uri_unref);
    g_free(config->tls_server_name);
    g_free(config->proxy);
    g_bytes_unref(config->authority);
    g_free(config->token);
    g_bytes_unref(config->certificate);
    g_bytes_unref(config->key);
    g_clear_pointer(&config->exec, exec_free);
    g_free(config);
}
