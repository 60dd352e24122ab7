/* Which known word was meant by one that is not. */
#pragma once

#include <glib.h>

/* Set @typed alone, and offer each known word. */
typedef struct {
    const char *typed;
    const char *meant; /* the nearest so far that is near enough, or NULL */
    guint distance;
} McaSpelling;

/* Keeps @known without copying it. Case plays no part. */
void mca_spelling_offer(McaSpelling *spelling, const char *known);
