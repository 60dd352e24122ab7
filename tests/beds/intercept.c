/* Usage: intercept CALLS-FD VERDICTS-FD PROGRAM [ARGUMENT]...
 *
 * Runs PROGRAM, and stops it, its threads and its children before each system call that can change a disk.
 * For each it writes the line "CALL PATH" and reads a line with a number: 0 lets the call go ahead, an errno
 * value fails it, and -1 kills them all. The exit status is PROGRAM's, as a shell gives it.
 *
 * It uses seccomp, which unlike ptrace leaves other calls at full speed and the sanitizers working. It needs
 * nothing but libc, so that a static build runs in the guests. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_TROUBLE 125
#define NONE (-1)
#define OWN_DESCRIPTORS "/proc/self/fd/"

/* The positions of the arguments that say what is changed. */
typedef struct {
    const char *name;
    int number;
    int fd;
    int path;
    int open_flags;
} Call;

/* clang-format off */
#define ON_FD(name, fd) {#name, SYS_##name, fd, NONE, NONE}
#define ON_PATH(name, path) {#name, SYS_##name, NONE, path, NONE}
#define AT(name, fd) {#name, SYS_##name, fd, (fd) + 1, NONE}

static const Call calls[] = {
    {"openat", SYS_openat, 0, 1, 2},
    ON_FD(write, 0), ON_FD(writev, 0), ON_FD(pwrite64, 0), ON_FD(pwritev, 0), ON_FD(pwritev2, 0),
    ON_FD(sendfile, 0), ON_FD(splice, 2), ON_FD(copy_file_range, 2), ON_FD(ftruncate, 0), ON_FD(fallocate, 0),
    ON_FD(fsync, 0), ON_FD(fdatasync, 0), ON_FD(syncfs, 0), ON_FD(sync_file_range, 0), ON_FD(ioctl, 0),
    ON_FD(fchmod, 0), ON_FD(fchown, 0), ON_FD(fsetxattr, 0), ON_FD(fremovexattr, 0),
    ON_PATH(setxattr, 0), ON_PATH(lsetxattr, 0), ON_PATH(removexattr, 0), ON_PATH(lremovexattr, 0),
    ON_PATH(truncate, 0),
    AT(mkdirat, 0), AT(mknodat, 0), AT(unlinkat, 0), AT(fchmodat, 0), AT(fchownat, 0), AT(utimensat, 0),
    AT(symlinkat, 1), AT(linkat, 2), AT(renameat, 2), AT(renameat2, 2),
#ifdef SYS_open
    {"open", SYS_open, NONE, 0, 1},
    ON_PATH(creat, 0), ON_PATH(mkdir, 0), ON_PATH(rmdir, 0), ON_PATH(mknod, 0), ON_PATH(unlink, 0),
    ON_PATH(chmod, 0), ON_PATH(chown, 0), ON_PATH(lchown, 0), ON_PATH(utime, 0), ON_PATH(utimes, 0),
    ON_PATH(symlink, 1), ON_PATH(link, 1), ON_PATH(rename, 1),
#endif
};
/* clang-format on */

#define N_CALLS (sizeof calls / sizeof *calls)

typedef struct {
    struct cmsghdr header;
    int fd;
} Parcel;

/* For the signal handler. */
static volatile sig_atomic_t child;

static int
install_filter(void)
{
    struct sock_filter code[N_CALLS + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [N_CALLS + 1] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        [N_CALLS + 2] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    for (size_t i = 0; i < N_CALLS; i++)
        code[i + 1] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, N_CALLS - i, 0);

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                        &(struct sock_fprog){N_CALLS + 3, code});
}

/* Sends @fd, or with NONE receives one. */
static int
hand_over(int socket, int fd)
{
    Parcel parcel = {{.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS},
                     fd};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &parcel,
                             .msg_controllen = sizeof parcel};

    if ((fd == NONE ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) != 1)
        errx(EXIT_TROUBLE, "the listener was not handed over");
    return parcel.fd;
}

/* Returns the listener. */
static int
start(char **command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || (child = fork()) < 0)
        err(EXIT_TROUBLE, "starting %s", *command);
    if (child > 0) {
        close(ends[1]);
        return hand_over(ends[0], NONE);
    }

    int listener = setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 ? install_filter() : -1;
    if (listener < 0)
        err(EXIT_TROUBLE, "installing the filter, which takes Linux 5.19");
    hand_over(ends[1], listener);
    execvp(*command, command);
    err(EXIT_TROUBLE, "%s", *command);
}

static bool
changes_something(const Call *call, const __u64 *arguments)
{
    if (call->number == SYS_ioctl)
        return _IOC_DIR(arguments[1]) & _IOC_WRITE;
    return call->open_flags == NONE ||
           (arguments[call->open_flags] & (O_CREAT | O_TRUNC | (O_TMPFILE & ~O_DIRECTORY)));
}

static void
read_string(unsigned pid, __u64 address, char text[PATH_MAX])
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%u/mem", pid);
    int memory = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = pread(memory, text, PATH_MAX - 1, (off_t)address);

    text[length > 0 ? length : 0] = '\0';
    close(memory);
}

static void
read_descriptor(unsigned pid, int fd, char target[PATH_MAX])
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, fd == AT_FDCWD ? "/proc/%u/cwd" : "/proc/%u/fd/%d", pid, fd);
    ssize_t length = readlink(path, target, PATH_MAX - 1);

    target[length > 0 ? length : 0] = '\0';
}

static int
ask(const Call *call, const struct seccomp_notif *request, FILE *questions, FILE *verdicts)
{
    char text[PATH_MAX] = "", base[PATH_MAX] = "", verdict[16];
    char *name = text;
    int fd = call->fd != NONE ? (int)request->data.args[call->fd] : AT_FDCWD;

    if (call->path != NONE)
        read_string(request->pid, request->data.args[call->path], text);
    if (strncmp(text, OWN_DESCRIPTORS, strlen(OWN_DESCRIPTORS)) == 0) {
        fd = (int)strtol(text + strlen(OWN_DESCRIPTORS), &name, 10);
        name += strspn(name, "/");
    }
    if (*name != '/')
        read_descriptor(request->pid, fd, base);

    /* Pipes, sockets, memory and devices. */
    const char *start = *name == '/' ? name : base;
    if (*start != '/' || strncmp(start, "/memfd:", strlen("/memfd:")) == 0 ||
        strncmp(start, "/proc/", strlen("/proc/")) == 0 || strcmp(start, "/dev/null") == 0)
        return 0;

    (void)fprintf(questions, "%s %s%s%s\n", call->name, base, *base != '\0' && *name != '\0' ? "/" : "",
                  name);
    if (fflush(questions) != 0 || fgets(verdict, sizeof verdict, verdicts) == NULL)
        return 0;
    return (int)strtol(verdict, NULL, 10);
}

static void
serve(int listener, FILE *questions, FILE *verdicts)
{
    struct seccomp_notif request = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return;

    const Call *call = calls;
    while (call->number != request.data.nr)
        call++;

    int verdict = changes_something(call, request.data.args) ? ask(call, &request, questions, verdicts) : 0;
    if (verdict < 0) {
        kill(-child, SIGKILL);
        kill((pid_t)request.pid, SIGKILL);
        return;
    }
    struct seccomp_notif_resp response = {
        .id = request.id, .error = -verdict, .flags = verdict == 0 ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
    (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static FILE *
open_descriptor(const char *number, const char *mode)
{
    int fd = (int)strtol(number, NULL, 10);
    FILE *file = fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? fdopen(fd, mode) : NULL;
    if (file == NULL)
        err(EXIT_TROUBLE, "descriptor %s", number);
    return file;
}

static void
pass_on(int number)
{
    kill(child, number);
}

int
main(int argc, char **argv)
{
    if (argc < 4)
        errx(EXIT_TROUBLE, "usage: intercept CALLS-FD VERDICTS-FD PROGRAM [ARGUMENT]...");

    FILE *questions = open_descriptor(argv[1], "w");
    FILE *verdicts = open_descriptor(argv[2], "r");
    int listener = start(argv + 3);
    struct pollfd events[] = {{listener, POLLIN, 0}, {(int)syscall(SYS_pidfd_open, child, 0), POLLIN, 0}};
    if (events[1].fd < 0)
        err(EXIT_TROUBLE, "watching %s", argv[3]);

    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGTERM, pass_on);
    while (events[1].revents == 0)
        if (poll(events, 2, -1) > 0 && (events[0].revents & POLLIN))
            serve(listener, questions, verdicts);

    int status;
    if (waitpid(child, &status, 0) < 0)
        err(EXIT_TROUBLE, "waiting for %s", argv[3]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
