/* The Farm service: its table of methods, and the calls that start, feed and end builds. */
#pragma once

#include "coordinator/coordinator.h"

void service_add(struct coordinator *co);
