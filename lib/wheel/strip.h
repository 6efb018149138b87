/*
 * Takes the symbol table and the debug sections out of a binary. No byte that is loaded moves, and
 * loaded sections keep their numbers. The result, with its new build id, is the same whether or not
 * the binary had debug info. binutils' strip is not used: it holds whole sections in memory, and
 * its output depends on the worker's release of it.
 */
#pragma once

#include "lib/base/error.h"

/*
 * Strips the file in place, and sets `stripped` if it had anything to lose. Bytes that no header
 * accounts for are lost. If `debug_path` is not NULL, what is taken goes into that new file, as
 * debuggers want it; the stripped file is the same.
 */
bool strip_file(const char *path, const char *debug_path, bool *stripped, struct error *err);
