#include "coordinator/manifest.h"

#include "coordinator/report.h"
#include "lib/base/mem.h"
#include "lib/base/version.h"
#include "lib/index/entry.h"

char *manifest_text(const json_t *entry, json_t *spec, const json_t *report, const json_t *audit)
{
    AUTO_JSON *shared =
        json_pack("{si ss sO sO? sO? sO? sO? sO? sO? sO? so}", "format", 1, "wheelfarm",
                  WHEELFARM_VERSION, "wheel", entry, "recipe", json_object_get(spec, "name"),
                  "source", json_object_get(spec, "provenance"), "settings", spec, "environment",
                  json_object_get(report, "environment"), "lock", json_object_get(audit, "lock"),
                  "toolchain", json_object_get(audit, "toolchain"), "audit",
                  json_object_get(report, "audit"), "checks", report_checks(report));
    AUTO_JSON *manifest = json_deep_copy(shared);
    return entry_manifest_text(manifest, json_object_get(report, "check"));
}
