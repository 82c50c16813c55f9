/* SPDX-License-Identifier: GPL-2.0 */
/* How the programs see what memory the kernel takes. */
#ifndef PAGES_H
#define PAGES_H

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "rig.h"

/*
 * The machine's pages that are free, on a CPU's free list, a process's or a
 * file's. The kernel has the rest, whichever allocator it took them from.
 */
static inline long pages_outside_the_kernel(void)
{
	static const char * const names[] = {
		"nr_free_pages", "count:", "nr_anon_pages", "nr_file_pages",
	};
	int refresh = open("/proc/sys/vm/stat_refresh", O_WRONLY);
	char line[200], name[200];
	long count, pages = 0;
	FILE *zones;

	CHECK_EQ(write(refresh, "1", 1), 1);
	close(refresh);
	zones = fopen("/proc/zoneinfo", "r");
	CHECK(zones);
	while (fgets(line, sizeof(line), zones)) {
		if (sscanf(line, "%s %ld", name, &count) != 2)
			continue;
		for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
			if (!strcmp(name, names[i]))
				pages += count;
	}
	fclose(zones);
	return pages;
}

#endif /* PAGES_H */
