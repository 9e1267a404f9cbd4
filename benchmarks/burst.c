// Usage: burst SECONDS [RATE]
// Makes, renames and removes files in the current folder, as fast as it can or at RATE calls a second.
// Prints the number of files, and the seconds that they took.
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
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

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 3)
		errx(2, "usage: burst SECONDS [RATE]");

	double seconds = atof(argv[1]), rate = argc == 3 ? atof(argv[2]) : 0, start = now();
	long files = 0;

	do {
		double lead = rate > 0 ? 3 * files / rate - (now() - start) : 0;
		if (lead > 0)
			usleep(lead * 1e6);
		for (int left = FILES_IN_A_BATCH; left > 0; left--)
			churn(files++);
	} while (now() - start < seconds);
	printf("%ld %f\n", files, now() - start);
	return 0;
}
