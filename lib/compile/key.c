#include "lib/compile/key.h"

#include <stdio.h>
#include <string.h>

/* Each piece ends in a NUL and each ingredient says how many it has, so no two lists hash alike. */
static void add_pieces(struct key *key, const char *name, char *const *pieces, size_t count)
{
    char number[24];
    hasher_add(&key->hasher, name, strlen(name) + 1);
    hasher_add(&key->hasher, number, (size_t)snprintf(number, sizeof(number), "%zu", count) + 1);
    for (size_t i = 0; i < count; i++)
        hasher_add(&key->hasher, pieces[i], strlen(pieces[i]) + 1);
}

void key_init(struct key *key, const char *kind)
{
    *key = (struct key){.ingredients = json_object()};
    char format[16];
    snprintf(format, sizeof(format), "%d", KEY_FORMAT);
    key_add(key, "format", format);
    key_add(key, "kind", kind);
}

void key_release(struct key *key)
{
    hasher_release(&key->hasher);
    json_decref(key->ingredients);
    *key = (struct key){0};
}

void key_add(struct key *key, const char *name, const char *text)
{
    add_pieces(key, name, (char *const *)&text, text ? 1 : 0);
    json_object_set_new(key->ingredients, name, json_text(text));
}

void key_add_list(struct key *key, const char *name, const struct strvec *texts)
{
    add_pieces(key, name, texts->items, texts->count);
    json_object_set_new(key->ingredients, name, json_strings(texts));
}

void key_add_digest(struct key *key, const char *name, const struct digest *digest)
{
    key_add(key, name, digest_text(digest).text);
}

void key_finish(struct key *key)
{
    key->digest = hasher_finish(&key->hasher);
}
