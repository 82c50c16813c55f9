/* SPDX-License-Identifier: GPL-2.0 */
/* Declaring tests, and checking things in them. A failed check ends its test. */
#ifndef SHCA_TESTS_TEST_H
#define SHCA_TESTS_TEST_H

#include "user_env.h"

struct test {
	const char *name;
	void (*run)(void);
	bool seeded;
};

extern u64 test_seed;
extern bool test_tracing;

/* Beside the program's main. */
void test_register(const struct test *test);
void __noreturn test_exit(void);

/* check.c */
void __printf(1, 2) test_context(const char *format, ...);
void __printf(1, 2) test_trace(const char *format, ...);
void __noreturn __printf(3, 4) test_fail(const char *file, int line, const char *format, ...);
void test_check_eq(const char *file, int line, const char *what, u64 got, u64 want);

#define DECLARE_TEST(id, with_seed)					\
	static void test_##id(void);					\
	static void __constructor register_##id(void)			\
	{								\
		static const struct test test = { #id, test_##id, with_seed }; \
									\
		test_register(&test);					\
	}								\
	static void test_##id(void)

/* A test runs between rig_start() and rig_stop(). A seeded one runs once for each seed. */
#define TEST(name)		DECLARE_TEST(name, false)
#define SEEDED_TEST(name)	DECLARE_TEST(name, true)

#define FAIL(...)		test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK_THAT(holds, ...)	((holds) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK(holds)		CHECK_THAT(holds, "%s", #holds)
#define CHECK_EQ(got, want)	test_check_eq(__FILE__, __LINE__, #got, got, want)
#define TRACE(...)		(test_tracing ? test_trace(__VA_ARGS__) : (void)0)

#endif /* SHCA_TESTS_TEST_H */
