/* SPDX-License-Identifier: GPL-2.0 */
/* Lists and tables with the kernel's interface. */
#ifndef SHCA_USER_LIST_H
#define SHCA_USER_LIST_H

#include "user_types.h"

struct list_head {
	struct list_head *next;
	struct list_head *prev;
};

#define LIST_HEAD(name) struct list_head name = { &(name), &(name) }

static inline void INIT_LIST_HEAD(struct list_head *head)
{
	*head = (struct list_head) { head, head };
}

static inline bool list_empty(const struct list_head *head)
{
	return head->next == head;
}

static inline bool list_is_last(const struct list_head *node, const struct list_head *head)
{
	return head->prev == node;
}

static inline void list_join(struct list_head *left, struct list_head *right)
{
	left->next = right;
	right->prev = left;
}

static inline void list_add(struct list_head *node, struct list_head *after)
{
	assert(after->next->prev == after && after->next != node);
	list_join(node, after->next);
	list_join(after, node);
}

static inline void list_add_tail(struct list_head *node, struct list_head *head)
{
	list_add(node, head->prev);
}

/* The links are cleared, so that a later use of them crashes. */
static inline void list_del(struct list_head *node)
{
	assert(node->next->prev == node && node->prev->next == node);
	list_join(node->prev, node->next);
	*node = (struct list_head) {};
}

static inline void list_del_init(struct list_head *node)
{
	list_del(node);
	INIT_LIST_HEAD(node);
}

static inline void list_splice_init(struct list_head *from, struct list_head *to)
{
	if (list_empty(from))
		return;
	list_join(from->prev, to->next);
	list_join(to, from->next);
	INIT_LIST_HEAD(from);
}

#define list_first_entry(head, type, member) container_of((head)->next, type, member)
#define list_next_entry(pos, member) list_first_entry(&(pos)->member, typeof(*(pos)), member)
#define list_first_entry_or_null(head, type, member) \
	(list_empty(head) ? NULL : list_first_entry(head, type, member))

#define list_for_each_entry(pos, head, member)					\
	for (struct list_head *at_ = (head)->next;				\
	     at_ != (head) && (pos = container_of(at_, typeof(*pos), member));	\
	     at_ = at_->next)

#define list_for_each_entry_safe(pos, ahead, head, member)			\
	for (struct list_head *at_ = (head)->next;				\
	     at_ != (head) && (pos = container_of(at_, typeof(*pos), member),	\
			       ahead = list_next_entry(pos, member),		\
			       at_ = at_->next, (void)ahead, true);)

#define XA_SLOTS 256

struct xarray {
	void *slot[XA_SLOTS];
};

/* sync.c: what it returns is freed under RCU, so it checks that the caller is a reader. */
void *xa_load(struct xarray *table, unsigned long index);

#endif /* SHCA_USER_LIST_H */
