/* A build's report, as docs/events.md describes it. Callers own the reports that they get. */
#pragma once

#include "lib/client/client.h"

json_t *report_of_build(const Farm__Build *build, struct error *err);

/* A build's id, as a user typed it. */
bool report_read_id(const char *text, uint64_t *id, struct error *err);

/* As it stands now. An unknown build is ERROR_INVALID. */
json_t *report_fetch(struct client *client, uint64_t id, struct error *err);

/* The report of a build that failed before the coordinator knew of it. */
json_t *report_of_failure(const struct error *err);

/* The report of a build that succeeded, with these counters, which may be NULL or partial. */
json_t *report_of_counts(json_t *counts);

/* Marks the report as failed or cancelled, with this error. */
void report_set_failure(json_t *report, const struct error *err);

/* False, with the build's own error, if it failed or was cancelled. */
bool report_check(const json_t *report, struct error *err);

bool report_is_final(const json_t *report);
int report_exit_status(const json_t *report);

/*
 * One report for an array of them. A matrix has the state and error of the build with the highest
 * exit status.
 */
json_t *report_of_matrix(json_t *reports);
