/* Keeps a flood of connections from taking a server's last descriptors. */
#pragma once

/* From now on, for every listener of this process. Call it before there are threads. */
void accept_guard(void);
