/* A driver's successful result: its wheels are checked, described and listed, and the build ends.
 */
#pragma once

#include "coordinator/build.h"

/* Ends the call, and the driver's lease. */
void delivery_start(struct build *build, struct call *call, const Farm__BuildResult *result);

/* Adds the patches that a build's wheels will be published with. */
void delivery_needs(const Farm__BuildRequest *request, struct blob_list *blobs);
