// Usage: denied COUNT PATH
// A child opens PATH for writing COUNT times, and must be refused each time. Meanwhile the parent makes
// files in the current folder, and then prints how many.
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MICROSECONDS_BETWEEN_FILES 1000

static int be_refused(long count, const char *path)
{
	while (count-- > 0) {
		if (open(path, O_WRONLY) >= 0)
			errx(1, "%s could be opened", path);
		if (errno != EROFS && errno != EACCES && errno != EPERM)
			err(1, "%s", path);
	}
	return 0;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: denied COUNT PATH");

	pid_t child = fork();
	if (child < 0)
		err(1, "fork");
	if (child == 0)
		return be_refused(atol(argv[1]), argv[2]);

	long files = 0;
	int status = 1;

	do {
		char name[32];
		snprintf(name, sizeof(name), "file-%ld", files++);

		int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0644);
		if (file < 0 || close(file))
			err(1, "%s", name);
		usleep(MICROSECONDS_BETWEEN_FILES);
	} while (waitpid(child, &status, WNOHANG) == 0);
	printf("%ld\n", files);
	return status != 0;
}
