/*
 * Debian 12's libarchive takes this one function from glibc 2.36, which Ubuntu 22.04 does not have.
 * So libarchive is linked statically, with this in its place.
 */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-redundant-declaration): an older glibc has none
void arc4random_buf(void *buffer, size_t length);

void arc4random_buf(void *buffer, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((uint8_t *)buffer + done, length - done, 0));
        if (got < 0)
            abort();
        done += (size_t)got;
    }
}
