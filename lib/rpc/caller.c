#include "lib/rpc/caller.h"

#include "lib/base/mem.h"
#include "lib/base/str.h"
#include "lib/base/strvec.h"

static const struct {
    enum role role;
    const char *name;
} ROLES[] = {
    {ROLE_READ, "read"},   {ROLE_UNTRUSTED, "untrusted"}, {ROLE_SUBMIT, "submit"},
    {ROLE_ADMIN, "admin"}, {ROLE_JOINER, "worker"},       {ROLE_WORKER, "joined"},
};

const char *role_name(enum role role)
{
    for (size_t i = 0; i < COUNT_OF(ROLES); i++)
        if (ROLES[i].role == role)
            return ROLES[i].name;
    return "local";
}

bool role_from_name(const char *name, enum role *role)
{
    for (size_t i = 0; i < COUNT_OF(ROLES); i++)
        if (str_equal(ROLES[i].name, name)) {
            *role = ROLES[i].role;
            return true;
        }
    return false;
}

bool caller_check(const struct caller *caller, enum audience audience, const char *what,
                  struct error *err)
{
    if (caller_is_in(caller, audience))
        return true;
    AUTO(strvec) names = {0};
    for (size_t i = 0; i < COUNT_OF(ROLES); i++)
        if (caller_is_in(&(struct caller){ROLES[i].role}, audience))
            strvec_push(&names, ROLES[i].name);
    AUTO_FREE char *list = strvec_join(&names, ", ");
    error_set(err, ERROR_INVALID, "the role '%s' may not use %s", role_name(caller->role), what);
    error_cause(err, "that is for: %s", list);
    return error_hint(err, caller->role == ROLE_JOINER
                               ? "this token is only for `farm-worker --join`"
                               : "ask the farm's admin for another token");
}
