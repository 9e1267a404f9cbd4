// Usage: burst COUNT
// Makes, renames and removes COUNT files in the current folder, as fast as it can.
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: burst COUNT");

	for (long left = atol(argv[1]); left > 0; left--) {
		// Each name is new, so that no event can be merged with an earlier one.
		char made[32], renamed[32];
		snprintf(made, sizeof(made), "made-%ld", left);
		snprintf(renamed, sizeof(renamed), "renamed-%ld", left);

		int file = open(made, O_WRONLY | O_CREAT | O_EXCL, 0644);
		if (file < 0 || close(file) || rename(made, renamed) || unlink(renamed))
			err(1, "%s", made);
	}
	return 0;
}
