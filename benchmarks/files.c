// Usage: files keep|remove FIRST COUNT NAMES
// Makes COUNT files in the current folder. Their numbers start at FIRST, and wrap around at NAMES.
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: files keep|remove FIRST COUNT NAMES");

	int removes = !strcmp(argv[1], "remove");
	long first = atol(argv[2]), count = atol(argv[3]), names = atol(argv[4]);

	for (long number = first; number < first + count; number++) {
		char name[32];
		snprintf(name, sizeof(name), "file-%ld", number % names);

		int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0644);
		if (file < 0 || close(file) || (removes && unlink(name)))
			err(1, "%s", name);
	}
	return 0;
}
