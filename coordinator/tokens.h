/* The Access service: tokens are made, listed and revoked, and workers get their certificates. */
#pragma once

#include "coordinator/coordinator.h"

void tokens_add_service(struct coordinator *co);
