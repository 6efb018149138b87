#include "farmctl/interrupt.h"

#include <signal.h>
#include <unistd.h>

#include "farmctl/terminal.h"

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

static void take(struct interrupt *interrupt, const siginfo_t *info)
{
    if (!interrupt->signal) {
        interrupt->from_terminal = info->si_code == SI_KERNEL;
        interrupt->signal = info->si_signo;
        cancel_fire(&interrupt->cancel);
    } else if (info->si_signo == SIGINT) {
        _exit(STATUS_CANCELLED);
    }
}

static void *wait_for_signals(void *context)
{
    struct interrupt *interrupt = context;
    sigset_t signals = stop_signals();
    for (;;) {
        siginfo_t info;
        if (sigwaitinfo(&signals, &info) < 0)
            continue;
        if (info.si_code == SI_QUEUE && info.si_pid == getpid())
            return NULL;
        take(interrupt, &info);
    }
}

void interrupt_start(struct interrupt *interrupt)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    if (pthread_create(&interrupt->thread, NULL, wait_for_signals, interrupt) != 0)
        abort();
    interrupt->started = true;
}

void interrupt_release(struct interrupt *interrupt)
{
    if (!interrupt->started)
        return;
    pthread_sigqueue(interrupt->thread, SIGINT, (union sigval){0});
    pthread_join(interrupt->thread, NULL);
}

void interrupt_catch_up(struct interrupt *interrupt)
{
    interrupt_release(interrupt);
    sigset_t signals = stop_signals();
    siginfo_t info;
    if (sigtimedwait(&signals, &info, &(struct timespec){0}) > 0)
        take(interrupt, &info);
    interrupt_start(interrupt);
}
