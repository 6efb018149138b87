/* Included ahead of every file of ours, so that unsafe libc calls do not compile. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef sprintf
#undef vsprintf
#pragma GCC poison sprintf vsprintf strcpy strcat strncpy strncat strtok system popen atoi atol
