"""A made-up C library: each file includes the C library's headers and its own, and has code to optimise."""

from pathlib import Path

_TABLES_IN_A_FILE = 2
# ld is called directly: how many programs and temporary files gcc adds to a link depends on its version.
_MAKEFILE = """\
OBJECTS := $(patsubst src/%.c,out/%.o,$(wildcard src/*.c))

out/library.so: $(OBJECTS)
\tld -shared -o $@ $^

out/%.o: src/%.c include/common.h
\tgcc -O2 -g -Wall -fPIC -Iinclude -c $< -o $@
"""
_SYSTEM_HEADERS = (
    "ctype errno fcntl inttypes math pthread signal stdio stdlib string sys/socket sys/stat time unistd"
)
_COMMON = """
struct entry { char *key; double weight; struct entry *next; };
struct table { struct entry *buckets[64]; size_t count; pthread_mutex_t lock; };
"""
_DECLARATIONS = (
    "int NAME_add(struct table *, const char *, double);\nint NAME_load(struct table *, FILE *);\n"
)
_DEFINITIONS = r"""
int NAME_add(struct table *table, const char *key, double weight)
{
	uint32_t hash = SEEDu;
	for (const char *at = key; *at; at++)
		hash = (hash ^ tolower((unsigned char)*at)) * 16777619u;

	pthread_mutex_lock(&table->lock);
	struct entry **link = &table->buckets[hash % 64];
	while (*link && strcmp((*link)->key, key))
		link = &(*link)->next;
	if (!*link && (*link = calloc(1, sizeof(**link)))) {
		(*link)->key = strdup(key);
		table->count++;
	}
	int result = *link ? 0 : -ENOMEM;
	if (*link)
		(*link)->weight += sqrt(fabs(weight));
	pthread_mutex_unlock(&table->lock);
	return result;
}

int NAME_load(struct table *table, FILE *file)
{
	char line[256];
	for (int number = 1; fgets(line, sizeof(line), file); number++) {
		char *value = strchr(line, '=');
		if (line[0] == '#' || !value)
			continue;
		*value++ = 0;
		if (NAME_add(table, line, strtod(value, NULL))) {
			fprintf(stderr, "NAME: line %d: %s\n", number, strerror(errno));
			return -1;
		}
	}
	return 0;
}
"""


def write_project(top: Path, files: int) -> None:
    for folder in ("src", "include"):
        (top / folder).mkdir(parents=True)
    (top / "Makefile").write_text(_MAKEFILE)
    includes = "".join(f"#include <{name}.h>\n" for name in _SYSTEM_HEADERS.split())
    (top / "include/common.h").write_text(f"#pragma once\n{includes}{_COMMON}")
    for number in range(files):
        header, source = '#include "common.h"\n', f'#include "part_{number}.h"\n'
        for table in range(_TABLES_IN_A_FILE):
            name = f"part_{number}_{table}"
            header += _DECLARATIONS.replace("NAME", name)
            source += _DEFINITIONS.replace("NAME", name).replace("SEED", str(number + table))
        (top / f"include/part_{number}.h").write_text(header)
        (top / f"src/part_{number}.c").write_text(source)
