#include "lib/base/log.h"

#include <errno.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/base/mem.h"
#include "lib/base/str.h"

static void PRINTF(2, 0) log_line(const char *level, const char *format, va_list args)
{
    AUTO_FREE char *text = str_vformat(format, args);
    int64_t now = clock_wall_ms();
    time_t seconds = now / 1000;
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%FT%T", gmtime_r(&seconds, &parts));
    fprintf(stderr, "%s.%03dZ %s %s: %s\n", stamp, (int)(now % 1000), program_invocation_short_name,
            level, text);
}

void log_info(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line("info", format, args);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line("warning", format, args);
    va_end(args);
}
