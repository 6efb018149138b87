/* Mutexes that an early return cannot leave locked. */
#pragma once

#include <pthread.h>

static inline void auto_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the scope. */
#define LOCK(mutex)                                                        \
    __attribute__((cleanup(auto_unlock), unused)) pthread_mutex_t *held_ = \
        (pthread_mutex_lock(mutex), (mutex))
