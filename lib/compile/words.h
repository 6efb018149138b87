/* Text that stands for a list of arguments. */
#pragma once

#include "lib/base/strbuf.h"
#include "lib/base/strvec.h"

/* As gcc reads an @file: white space divides, both quotes group, a backslash always escapes. */
void words_from_response_file(const char *text, struct strvec *words);

/*
 * As sh reads a simple command. False if a shell would do more with it than remove quotes: expand,
 * match files, redirect, or run something else.
 */
bool words_from_shell(const char *text, struct strvec *words);

/* Adds a word to a command line, quoted if a shell would not take it as it is. */
void words_add_for_shell(struct strbuf *line, const char *word);
