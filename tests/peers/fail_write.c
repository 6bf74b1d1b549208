// Preloaded, it fails the FAIL_AT'th call that writes to a file, as a full or faulty disk would.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long calls;

static int fails(void) {
  const char *at = getenv("FAIL_AT");
  if (!at || ++calls != atol(at)) return 0;
  syscall(SYS_write, 2, "injected\n", 9);
  errno = calls % 2 ? ENOSPC : EIO;
  return 1;
}

static int is_file(int descriptor) {
  struct stat facts;
  return fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

ssize_t write(int descriptor, const void *bytes, size_t count) {
  // Half of it gets through first.
  if (is_file(descriptor) && fails()) {
    int cause = errno;
    REAL(write)(descriptor, bytes, count / 2);
    errno = cause;
    return -1;
  }
  return REAL(write)(descriptor, bytes, count);
}

int fdatasync(int descriptor) { return fails() ? -1 : REAL(fdatasync)(descriptor); }

int rename(const char *from, const char *to) { return fails() ? -1 : REAL(rename)(from, to); }
