// Usage: opens COUNT PATH
// Opens one file for writing COUNT times, and prints the microseconds that each took.
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: opens COUNT PATH");

	long count = atol(argv[1]);
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long done = 0; done < count; done++) {
		int file = open(argv[2], O_WRONLY);
		if (file < 0 || close(file))
			err(1, "%s", argv[2]);
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) / count);
	return 0;
}
