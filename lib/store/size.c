#include "lib/store/size.h"

#include <ctype.h>

#include "lib/base/mem.h"
#include "lib/base/str.h"

static const char UNITS[] = "KMGT";

bool size_parse(const char *text, uint64_t *bytes)
{
    size_t digits = strspn(text, "0123456789");
    AUTO_FREE char *number = xstrndup(text, digits);
    if (!str_to_u64(number, bytes))
        return false;
    if (!text[digits])
        return *bytes == 0;
    const char *unit = strchr(UNITS, toupper((unsigned char)text[digits]));
    return unit && !text[digits + 1] &&
           !__builtin_mul_overflow(*bytes, UINT64_C(1024) << (10 * (unit - UNITS)), bytes) &&
           *bytes <= INT64_MAX;
}

struct size_text size_text(uint64_t bytes)
{
    struct size_text size;
    snprintf(size.text, sizeof(size.text), "%u B", (unsigned)bytes);
    double amount = (double)bytes;
    for (const char *unit = UNITS; *unit && amount >= 1024; unit++)
        snprintf(size.text, sizeof(size.text), "%.1f %ciB", amount /= 1024, *unit);
    return size;
}
