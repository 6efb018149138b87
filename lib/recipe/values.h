/* The kinds of single values in a recipe. Each checks a text, and may put its normal form there. */
#pragma once

#include "lib/base/error.h"

bool value_name(char **text, struct error *err);
bool value_version(char **text, struct error *err);
bool value_sha256(char **text, struct error *err);
bool value_commit(char **text, struct error *err);
bool value_url(char **text, struct error *err);
bool value_git(char **text, struct error *err);
bool value_patch(char **text, struct error *err);
bool value_subdir(char **text, struct error *err);
bool value_tree_folder(char **text, struct error *err);
bool value_cargo_folder(char **text, struct error *err);
bool value_tag(char **text, struct error *err);
bool value_wheel(char **text, struct error *err);
bool value_variable(char **text, struct error *err);
bool value_setting(char **text, struct error *err);
bool value_requirement(char **text, struct error *err);
bool value_module(char **text, struct error *err);
bool value_kernels(char **text, struct error *err);
bool value_plain_arch(char **text, struct error *err);
bool value_program(char **text, struct error *err);
bool value_prune(char **text, struct error *err);
bool value_python(char **text, struct error *err);
bool value_torch(char **text, struct error *err);
bool value_cuda(char **text, struct error *err);
bool value_arch(char **text, struct error *err);
bool value_seconds(char **text, struct error *err);
bool value_with_placeholders(char **text, struct error *err);
bool value_status(char **text, struct error *err);
bool value_omitted(char **text, struct error *err);
