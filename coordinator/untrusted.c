#include "coordinator/untrusted.h"

#include "lib/base/json.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"

static bool is_version(const char *text)
{
    return !text || (text[0] >= '0' && text[0] <= '9' && !text[strspn(text, "0123456789.t")]);
}

bool untrusted_confine(Farm__BuildRequest *request, struct error *err)
{
    AUTO_JSON *spec = json_parse(request->spec_json, err);
    if (!spec)
        return false;
    if (json_get_string(spec, "like") || !is_version(json_get_string(spec, "python"))) {
        error_set(err, ERROR_INVALID, "an untrusted token cannot build with --like");
        error_cause(err, "the worker would run that interpreter outside its sandbox");
        return error_hint(err, "name versions with --python and --torch, or use `farmctl run`");
    }
    json_object_del(spec, "cuda_home");
    json_object_set_new(spec, "untrusted", json_true());
    free(request->spec_json);
    request->spec_json = json_canonical(spec);
    return true;
}

bool untrusted_may_claim(const char *kind, struct error *err)
{
    return str_equal(kind, "compile") ||
           error_set(err, ERROR_INVALID, "an untrusted token may record only compiles");
}
