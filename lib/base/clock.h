/* Time, in milliseconds. */
#pragma once

#include <stdint.h>

/* Since 1970. */
int64_t clock_wall_ms(void);

/* Never goes back; for durations. */
int64_t clock_steady_ms(void);
