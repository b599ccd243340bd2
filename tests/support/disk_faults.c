/* Preloaded into the daemon: fails or kills it at the n-th step below one folder, and keeps what has been synced. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char root[PATH_MAX], synced[PATH_MAX];
static int first, last, error_number;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
int steps;

/* With an error, every write is a step, and those from `from` to `to` fail. With 0, only durable steps are, and the
   process dies before step `from`. `copies` is the folder for what a power cut would leave, or empty. */
void arm(const char *folder, const char *copies, int from, int to, int error) {
    strcpy(root, folder), strcpy(synced, copies);
    first = from, last = to, error_number = error, steps = 0;
}

static int is_ours(const char *path) { return *root && !strncmp(path, root, strlen(root)); }

static int is_our_file(int descriptor, char *link) {
    char path[PATH_MAX] = "";
    sprintf(link, "/proc/self/fd/%d", descriptor);
    return *root && readlink(link, path, sizeof path - 1) > 0 && is_ours(path);
}

static int fails(int is_durable) {
    if (!is_durable && !error_number) return 0;
    pthread_mutex_lock(&turn);
    int step = ++steps;
    if (step == first && !error_number) kill(getpid(), SIGKILL), pause();
    pthread_mutex_unlock(&turn);
    if (step < first || step > last) return 0;
    errno = error_number;
    return 1;
}

/* Each file's content and each folder's list, by inode. A link keeps the number from being used again. */
static void keep(const char *link) {
    char path[2 * PATH_MAX], pin[2 * PATH_MAX];
    struct stat status;
    stat(link, &status);
    sprintf(path, "%s/%lu", synced, status.st_ino);
    FILE *copy = fopen(path, "w");
    if (S_ISDIR(status.st_mode)) {
        DIR *folder = opendir(link);
        for (struct dirent *entry; (entry = readdir(folder));) {
            if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW)) continue;
            fprintf(copy, "%lu %d %s\n", status.st_ino, S_ISDIR(status.st_mode), entry->d_name);
            sprintf(pin, "%s/pin-%lu", synced, status.st_ino);
            linkat(dirfd(folder), entry->d_name, AT_FDCWD, pin, 0);
        }
        closedir(folder);
    } else {
        /* Never closed: closing any descriptor of a file would drop SQLite's locks on it. */
        int source = open(link, O_RDONLY);
        while (sendfile(fileno(copy), source, NULL, 1 << 30) > 0) {}
    }
    fclose(copy);
}

int fsync(int descriptor) {
    char link[64];
    if (!is_our_file(descriptor, link)) return syscall(SYS_fsync, descriptor);
    if (fails(1)) return -1;
    pthread_mutex_lock(&turn);
    if (*synced) keep(link);
    pthread_mutex_unlock(&turn);
    return 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }

ssize_t write(int descriptor, const void *data, size_t size) {
    char link[64];
    return is_our_file(descriptor, link) && fails(0) ? -1 : syscall(SYS_write, descriptor, data, size);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset) {
    char link[64];
    return is_our_file(descriptor, link) && fails(0) ? -1 : syscall(SYS_pwrite64, descriptor, data, size, offset);
}

int rename(const char *from, const char *to) {
    int is_durable = !strstr(to, "status.json");
    return is_ours(to) && fails(is_durable) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

/* Unrelated to the disk: notes each connection in the file that CONNECTIONS names. */
int connect(int descriptor, const struct sockaddr *address, socklen_t size) {
    if (getenv("CONNECTIONS") && address->sa_family != AF_UNIX) {
        FILE *notes = fopen(getenv("CONNECTIONS"), "a");
        fputs("connect\n", notes), fclose(notes);
    }
    return syscall(SYS_connect, descriptor, address, size);
}
