#include "lib/wheel/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"

static void member_release(struct member *member)
{
    free(member->name);
    free(member->file);
}

void contents_release(struct contents *contents)
{
    for (size_t i = 0; i < contents->count; i++)
        member_release(&contents->members[i]);
    free(contents->members);
    auto_temp_dir(&contents->dir);
    *contents = (struct contents){0};
}

struct member *contents_add(struct contents *contents, const char *name)
{
    struct member *member = ARRAY_PUSH(contents->members, contents->count);
    member->name = xstrdup(name);
    member->file = str_format("%s/%lu", contents->dir, contents->next_file++);
    return member;
}

struct member *contents_find(const struct contents *contents, const char *name)
{
    for (size_t i = 0; i < contents->count; i++)
        if (str_equal(contents->members[i].name, name))
            return &contents->members[i];
    return NULL;
}

void contents_remove(struct contents *contents, const char *name)
{
    struct member *member = contents_find(contents, name);
    if (member)
        contents_remove_at(contents, (size_t)(member - contents->members));
}

void contents_remove_at(struct contents *contents, size_t index)
{
    member_release(&contents->members[index]);
    contents->members[index] = contents->members[--contents->count];
}

bool is_in_dist_info(const char *name)
{
    size_t length = strcspn(name, "/"), suffix = strlen(DIST_INFO);
    return name[length] && length > suffix && str_starts(name + length - suffix, DIST_INFO);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = is_in_dist_info(a->name) - is_in_dist_info(b->name);
    return order ? order : strcmp(a->name, b->name);
}

void contents_sort(struct contents *contents)
{
    qsort(contents->members, contents->count, sizeof(*contents->members), compare_members);
}

bool member_write(struct member *member, const struct strbuf *bytes, struct error *err)
{
    member->digest = digest_of(strbuf_str(bytes), bytes->length);
    return file_write(member->file, strbuf_str(bytes), bytes->length, 0600, err);
}

size_t member_hash(const struct member *member, const char *algorithm,
                   unsigned char hash[MEMBER_MAX_HASH])
{
    const EVP_MD *kind = EVP_get_digestbyname(algorithm);
    AUTO_CLOSE int fd = open(member->file, O_RDONLY | O_CLOEXEC);
    if (!kind || fd < 0)
        return 0;
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    unsigned char chunk[64 << 10];
    unsigned length = 0;
    bool ok = state && EVP_DigestInit_ex(state, kind, NULL);
    for (ssize_t got; ok && (got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk))));)
        ok = got > 0 && EVP_DigestUpdate(state, chunk, (size_t)got);
    ok = ok && EVP_DigestFinal_ex(state, hash, &length);
    EVP_MD_CTX_free(state);
    return ok ? length : 0;
}
