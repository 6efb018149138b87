/*
 * Debian and many container images put a compiler on PATH as a script that only hands the call on:
 *
 *     #!/bin/sh
 *     exec /usr/local/cuda-13.0/bin/nvcc "$@"
 *
 * To call its target is to call it. Any other script may do anything, and is left alone.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <regex.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FORWARDER_NOTHING "([ \t]*(#[^\n]*)?\n)*"
#define FORWARDER_PATTERN                                                                   \
    "^#! ?(/bin/|/usr/bin/|/usr/bin/env )(ba|da)?sh\n" FORWARDER_NOTHING "exec (\"?)(/[-+/" \
    "._a-zA-Z0-9]+)\\5 \"\\$@\"[ \t]*(\n" FORWARDER_NOTHING ")?$"

enum {
    FORWARDER_TARGET_GROUP = 6,
    FORWARDER_BYTES = 1024,
    FORWARDER_HOPS = 4,
};

static inline bool forwarder_read(const char *program, char target[PATH_MAX])
{
    char text[FORWARDER_BYTES + 1] = "";
    int fd = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, FORWARDER_BYTES);
    close(fd);
    regex_t pattern;
    if (text[0] != '#' || length == FORWARDER_BYTES || length != (ssize_t)strlen(text) ||
        access(program, X_OK) != 0 || regcomp(&pattern, FORWARDER_PATTERN, REG_EXTENDED) != 0)
        return false;
    regmatch_t groups[FORWARDER_TARGET_GROUP + 1], *path = &groups[FORWARDER_TARGET_GROUP];
    bool matches = regexec(&pattern, text, FORWARDER_TARGET_GROUP + 1, groups, 0) == 0;
    regfree(&pattern);
    if (matches)
        snprintf(target, PATH_MAX, "%.*s", path->rm_eo - path->rm_so, text + path->rm_so);
    return matches;
}

/* The program that `program` comes down to: itself, or a path in `buffer`. */
static inline const char *forwarder_follow(const char *program, char buffer[PATH_MAX])
{
    for (int hop = 0; hop < FORWARDER_HOPS && forwarder_read(program, buffer); hop++)
        program = buffer;
    return program;
}
