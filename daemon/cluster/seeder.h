/* Gives a new Node its first annotations, without which the controller passes it over. They come from the
 * config server's seed, which is renamed afterwards, or else from the host's current config. */
#pragma once

#include "daemon/cluster/node-watch.h"
#include "daemon/host/host.h"

typedef struct McaSeeder McaSeeder;

McaSeeder *mca_seeder_new(McaApi *api, McaNodeWatch *watch, const char *node_name, McaHost *host);
void mca_seeder_free(McaSeeder *seeder);

/* The Node has changed. */
void mca_seeder_wake(McaSeeder *seeder);
