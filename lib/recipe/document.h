/*
 * One YAML document, whose scalars are all text. Its limits are checked before it is loaded, and an
 * alias shares its node, so no small file costs much to read. Errors start with file and line.
 */
#pragma once

#include <yaml.h>

#include "lib/base/error.h"

/* {0} is empty. */
struct document {
    char *path;
    yaml_document_t yaml;
};

bool document_load(const char *path, struct document *document, struct error *err);
void document_release(struct document *document);

/* Nodes are numbered from 1, which is the root. NULL if there is no such node. */
const yaml_node_t *document_node(struct document *document, int number);

/* Puts the node's place before the message, and returns false. */
bool document_blame(const struct document *document, const yaml_node_t *node, struct error *err);

/* NULL unless it is a scalar. */
const char *node_text(const yaml_node_t *node);

/* Nothing, "~" or "null", without quotes. */
bool node_is_null(const yaml_node_t *node);
