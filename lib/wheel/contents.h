/* A wheel's members, unpacked into numbered files so that no name ever touches the disk. */
#pragma once

#include "lib/base/cancel.h"
#include "lib/base/digest.h"
#include "lib/base/strbuf.h"

#define DIST_INFO ".dist-info"

enum {
    WHEEL_MAX_MEMBERS = 1 << 20,
    WHEEL_MAX_GIB = 64, /* unpacked */
    WHEEL_MAX_RECORD = 256 << 20,
    WHEEL_MAX_HEADERS = 16 << 20, /* of METADATA, and of WHEEL */
    MEMBER_MAX_HASH = 64,
};

struct member {
    char *name;
    char *file;
    struct digest digest;
    bool executable;
};

/* {0} is empty. Folders are implied. */
struct contents {
    struct member *members;
    size_t count;
    char *dir; /* holds the files, and is removed on release */
    unsigned long next_file;
};

void contents_release(struct contents *contents);

/* Adds a member whose file is yet to be written. It is valid until the next addition. */
struct member *contents_add(struct contents *contents, const char *name);
struct member *contents_find(const struct contents *contents, const char *name);
void contents_remove(struct contents *contents, const char *name);

/* The last member takes its place. */
void contents_remove_at(struct contents *contents, size_t index);

/* By name, but with the .dist-info folder last. */
void contents_sort(struct contents *contents);
bool is_in_dist_info(const char *name);

bool member_write(struct member *member, const struct strbuf *bytes, struct error *err);

/* Hashes it by one of OpenSSL's names, such as "sha512". Gives the length, or 0 if it cannot. */
size_t member_hash(const struct member *member, const char *algorithm,
                   unsigned char hash[MEMBER_MAX_HASH]);
