// Usage: burst SECONDS WRITERS
// Each writer makes, renames and removes files as fast as it can, in the folder that has its number, from 0.
// Each prints the number of its files.
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FILES_IN_A_BATCH 100

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void churn(long number)
{
	// Each name is new, so that no event can be merged with an earlier one.
	char made[32], renamed[32];
	snprintf(made, sizeof(made), "made-%ld", number);
	snprintf(renamed, sizeof(renamed), "renamed-%ld", number);

	int file = open(made, O_WRONLY | O_CREAT | O_EXCL, 0644);
	if (file < 0 || close(file) || rename(made, renamed) || unlink(renamed))
		err(1, "%s", made);
}

static void write_for(double seconds, int writer)
{
	char folder[16];
	long files = 0;

	snprintf(folder, sizeof(folder), "%d", writer);
	if (chdir(folder))
		err(1, "%s", folder);
	for (double end = now() + seconds; now() < end;)
		for (int left = FILES_IN_A_BATCH; left > 0; left--)
			churn(files++);
	printf("%ld\n", files);
}

int main(int argc, char **argv)
{
	int status, failures = 0;

	if (argc != 3)
		errx(2, "usage: burst SECONDS WRITERS");
	for (int writer = 0; writer < atoi(argv[2]); writer++) {
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (!child) {
			write_for(atof(argv[1]), writer);
			return 0;
		}
	}
	while (wait(&status) > 0)
		failures += status != 0;
	return failures != 0;
}
