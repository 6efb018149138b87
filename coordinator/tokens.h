/* The Access service: tokens are made, listed and revoked, and workers get their certificates. */
#pragma once

#include "coordinator/coordinator.h"

void tokens_add_service(struct coordinator *co);

/* Gives its line. A lifetime of 0 has no end. */
char *tokens_create(struct access *access, enum role role, const char *name, uint64_t lifetime_s,
                    struct credential *token, struct error *err);
