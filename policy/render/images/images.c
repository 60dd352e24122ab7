#include "policy/render/images/images.h"

#include "policy/render/images/policy-json.h"
#include "policy/render/images/registries-conf.h"
#include "policy/render/images/registries-d.h"

void
mca_images_generate(McaGeneration *generation)
{
    g_autoptr(McaImageRules) rules = mca_image_rules_read(generation);
    g_autoptr(McaRegistries) tables = mca_registries_conf_generate(generation, rules);

    mca_policy_json_generate(generation, rules);
    mca_registries_d_generate(generation, rules, tables);
}
