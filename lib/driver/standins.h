/*
 * The folders that put farm-cc in the place of compilers. Each stand-in is a copy of farm-cc,
 * beside a link to the real compiler, which it starts when no driver listens. So a path into these
 * folders keeps working after the build.
 */
#pragma once

#include "lib/base/strvec.h"

/*
 * Makes stand-ins for the compilers that `env` leads to, and changes `env` to lead to them: PATH,
 * CUDA_HOME, and CC, CXX and the like if they hold paths. They are made below the real folder
 * `dir`, which the build sees at `seen_dir`, under names that depend only on what they stand for.
 * `cuda` is the toolkit's real folder, or NULL; the build sees it at `seen_cuda`. Every other
 * compiler must be seen at its real path.
 */
bool standins_make(const char *dir, const char *seen_dir, const char *cuda, const char *seen_cuda,
                   struct strvec *env, struct error *err);
