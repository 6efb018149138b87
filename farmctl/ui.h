/* `farmctl ui`, and the links to the web page. The caller frees them. */
#pragma once

#include "farmctl/connection.h"
#include "farmctl/options.h"

char *ui_url(struct client *client, struct cancel *cancel, struct error *err);
char *ui_link(const char *url, uint64_t build);

int command_ui(const struct options *options);
