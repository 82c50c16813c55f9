// SPDX-License-Identifier: GPL-2.0
/* Tracing and failing, for the tests and the fuzzers alike. */
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>

#include "clock.h"
#include "test.h"

bool test_tracing;

static char context[128];

/* The default quarantine of 256 MiB makes nearly every allocation fault pages in. */
const char *__asan_default_options(void)
{
	return "detect_leaks=1:handle_abort=1:quarantine_size_mb=16:malloc_context_size=8";
}

/* Names the case at hand, for a failure to mention. */
void test_context(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
}

void test_trace(const char *format, ...)
{
	va_list args;

	printf("%12.3f us  ", (double)(env.now - NSEC_PER_SEC) / NSEC_PER_USEC);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void test_fail(const char *file, int line, const char *format, ...)
{
	va_list args;

	printf("%s:%d: %s%s", file, line, context, *context ? ": " : "");
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	if (test_tracing)
		__sanitizer_print_stack_trace();
	test_exit();
}

void test_check_eq(const char *file, int line, const char *what, u64 got, u64 want)
{
	if (got != want)
		test_fail(file, line, "%s is %lld (%#llx), not %lld (%#llx)", what, got, got, want,
			  want);
}
