#pragma once

#define WHEELFARM_VERSION "0.1.0"
