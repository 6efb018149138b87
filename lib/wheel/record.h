/* RECORD: a wheel's list of its members, as CSV rows of name, hash and size. */
#pragma once

#include "lib/base/strvec.h"
#include "lib/wheel/contents.h"

/*
 * Checks that the text lists exactly these members, rightly; a row for RECORD itself, which is
 * `record_name`, or for its signatures is ignored. Each member takes RECORD's spelling of its name.
 */
bool record_verify(const struct strbuf *text, const char *record_name, struct contents *contents,
                   struct error *err);

/* Lists the members in their order, then RECORD itself. */
void record_format(const struct contents *contents, const char *record_name, struct strbuf *text);

/* Reads one row, and returns where the next starts. An empty line is one empty field. */
const char *record_read_row(const char *text, struct strvec *fields);

/* As a row has it: "sha256=" and the hash in base64. */
char *record_format_hash(const struct digest *digest);
