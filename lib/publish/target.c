#include "lib/publish/target.h"

#include "lib/base/str.h"
#include "lib/publish/kinds.h"

static bool open_kind(const char *text, struct target **target, struct error *err)
{
    if (str_starts(text, "s3://"))
        return s3_open(str_after(text, "s3://"), target, err);
    if (str_starts(text, "hf://"))
        return hub_open(str_after(text, "hf://"), target, err);
    if (text[0] && !strstr(text, "://"))
        return folder_open(text, target, err);
    error_set(err, ERROR_INVALID, "wheels cannot be published to that kind of place");
    return error_hint(err, "give a folder, s3://BUCKET[/PREFIX] or hf://[datasets/]OWNER/NAME");
}

struct target *target_new(const char *text, struct cancel *cancel, struct error *err)
{
    AUTO_PTR(target) target = NULL;
    if (!open_kind(text, &target, err))
        return NULL;
    target->cancel = cancel;
    return MOVE(target);
}

void target_free(struct target *target)
{
    target->kind->release(target);
    strvec_release(&target->secrets);
    free(target->url);
    free(target);
}

void sighting_release(struct sighting *seen)
{
    strbuf_release(&seen->start);
}

static void blot(char *text, const char *secret)
{
    for (size_t length = strlen(secret); (text = strstr(text, secret)); text++) {
        memmove(text + 1, text + length, strlen(text + length) + 1);
        *text = '*';
    }
}

void target_withhold(const struct target *target, struct error *err)
{
    for (size_t i = 0; i < target->secrets.count; i++) {
        blot(err->message, target->secrets.items[i]);
        blot(err->cause, target->secrets.items[i]);
    }
}
