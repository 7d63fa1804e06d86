/* The pause image's only file. Before an upgrade, kubeadm runs it with -v and waits for its end. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void leave(int signal_number) { _exit(0); }

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "-v") == 0)
        return 0;
    signal(SIGINT, leave);
    signal(SIGTERM, leave);
    signal(SIGCHLD, SIG_IGN); /* so that the kernel reaps a pod's orphans */
    for (;;)
        pause();
}
