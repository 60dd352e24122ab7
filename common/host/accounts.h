/* The colon-separated account databases: passwd, group and shadow. */
#pragma once

#include <glib.h>

/* Fields that we use, counted from 0. */
enum {
    MCA_SHADOW_HASH = 1,
    MCA_ACCOUNT_ID = 2, /* in passwd and in group */
    MCA_PASSWD_GID = 3,
    MCA_PASSWD_HOME = 5,
};

/* A field of the first line for @name in @database; NULL if there is none. */
char *mca_accounts_get(const char *database, const char *name, guint field);

/* The name on each line. */
GStrv mca_accounts_list(const char *database);

/* Returns @shadow with another hash for @name and all else as it was. Adds the line if there is none, and
 * removes it if @hash is NULL. */
char *mca_accounts_set_hash(const char *shadow, const char *name, const char *hash);
