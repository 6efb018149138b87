/*
 * The pages of the simple repository API, at simple/INDEX/ and simple/INDEX/PROJECT/. Their links
 * are relative, so the coordinator and a folder give the same ones. `entries` is an array, with
 * the one to prefer first where two have one name. The caller frees results.
 */
#pragma once

#include "lib/base/json.h"

enum page_format {
    PAGE_HTML,
    PAGE_JSON,
};

/* These add names, sorted, each once. */
void page_indexes(const json_t *entries, struct strvec *indexes);
void page_projects(const json_t *entries, const char *index, struct strvec *projects);

/* Links to the folders of these names. */
char *page_of_names(const struct strvec *names, enum page_format format);

/* NULL if the index has no wheel of that project. */
char *page_of_project(const json_t *entries, const char *index, const char *project,
                      enum page_format format);

/* Whether one of the above wrote this HTML. */
bool page_is_ours(const char *html);
