// SPDX-License-Identifier: GPL-2.0
/*
 * Another driver's dma-buf. We attach to it as a device would, with one of our
 * own that reaches memory directly, so its DMA addresses tell where the pages
 * are. dma_buf_vmap() would be simpler, but udmabuf's maps the wrong part of a
 * huge page on Linux 6.12.
 */
#include <linux/dma-buf.h>
#include <linux/dma-direct.h>

#include "compat.h"
#include "host/backing.h"

struct shca_foreign {
	struct shca_backing backing;
	struct dma_buf *dmabuf;
	struct dma_buf_attachment *attachment;
	struct sg_table *table;
	u32 paid;	/* for that table, which its exporter charges to nobody */
};

static struct device *importer;
static struct device_dma_parameters importer_parms;

static void release(struct shca_backing *backing)
{
	struct shca_foreign *foreign = container_of(backing, struct shca_foreign, backing);

	if (foreign->table)
		dma_buf_unmap_attachment_unlocked(foreign->attachment, foreign->table,
						  DMA_BIDIRECTIONAL);
	if (foreign->attachment)
		dma_buf_detach(foreign->dmabuf, foreign->attachment);
	dma_buf_put(foreign->dmabuf);
	shca_purse_refund(&backing->account->purse, foreign->paid);
	if (backing->pinned_bytes)
		shca_account_unpin(backing->account, backing->pinned_bytes);
	kvfree(backing->pages.addr);
}

/* An attachment without callbacks keeps the buffer in place for as long as it is mapped. */
static int map(struct shca_foreign *foreign)
{
	struct dma_buf_attachment *attachment = dma_buf_attach(foreign->dmabuf, importer);
	struct sg_table *table;
	u32 bytes;

	if (IS_ERR(attachment))
		return PTR_ERR(attachment);
	foreign->attachment = attachment;
	table = dma_buf_map_attachment_unlocked(attachment, DMA_BIDIRECTIONAL);
	if (IS_ERR(table))
		return PTR_ERR(table);
	foreign->table = table;

	bytes = min_t(u64, (u64)table->orig_nents * sizeof(*table->sgl), SZ_1G);
	if (!shca_purse_pay(&foreign->backing.account->purse, bytes))
		return -ENOMEM;
	foreign->paid = bytes;
	return 0;
}

/*
 * Not for_each_sgtable_dma_page(), which finds too many pages in an entry whose
 * offset is a page or more. udmabuf has those for huge pages on Linux 6.12.
 */
static int list_pages(struct shca_foreign *foreign, unsigned long first, unsigned long npages)
{
	struct shca_pages *pages = &foreign->backing.pages;
	struct scatterlist *sg;
	unsigned int i;

	pages->addr = shca_page_table_alloc(npages);
	if (!pages->addr)
		return -ENOMEM;
	for_each_sgtable_dma_sg(foreign->table, sg, i) {
		unsigned long pfn = PHYS_PFN(dma_to_phys(importer, sg_dma_address(sg)));
		unsigned long count = PFN_DOWN(sg_dma_len(sg)), skipped = min(first, count);

		if (!PAGE_ALIGNED(sg_dma_address(sg) | sg_dma_len(sg)))
			return -EOPNOTSUPP;
		first -= skipped;
		for (unsigned long n = skipped; n < count; n++) {
			struct page *page = pfn_to_online_page(pfn + n);

			/* Such as a GPU's own memory, which no CPU can copy as it does RAM. */
			if (!page)
				return -EOPNOTSUPP;
			pages->addr[pages->count++] = page_address(page);
			if (pages->count == npages)
				return 0;
			cond_resched();
		}
	}
	return -EINVAL;
}

static int fill(struct shca_foreign *foreign, u64 offset, u64 length)
{
	u64 bytes = PAGE_ALIGN(offset_in_page(offset) + length), size = foreign->dmabuf->size;

	if (length > size || offset > size - length)
		return -EINVAL;
	if (!shca_account_pin(foreign->backing.account, bytes))
		return -ENOMEM;
	foreign->backing.pinned_bytes = bytes;
	return map(foreign) ?: list_pages(foreign, PFN_DOWN(offset), PFN_DOWN(bytes));
}

/* The pages of a part of the dma-buf @fd. That part is not empty. */
struct shca_backing *shca_foreign_create(struct shca_account *account, int fd, u64 offset,
					 u64 length)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);
	struct shca_foreign *foreign;
	int err;

	if (IS_ERR(dmabuf))
		return ERR_CAST(dmabuf);
	foreign = kzalloc_obj(*foreign, GFP_KERNEL_ACCOUNT);
	if (!foreign) {
		dma_buf_put(dmabuf);
		return ERR_PTR(-ENOMEM);
	}
	foreign->dmabuf = dmabuf;
	shca_backing_init(&foreign->backing, account, release);
	err = fill(foreign, offset, length);
	if (!err)
		return &foreign->backing;
	shca_backing_put(&foreign->backing);
	return ERR_PTR(err);
}

int shca_foreign_init(void)
{
	int err;

	importer = root_device_register("softhca");
	if (IS_ERR(importer))
		return PTR_ERR(importer);
	importer_parms.max_segment_size = UINT_MAX;
	importer->dma_parms = &importer_parms;
	err = dma_coerce_mask_and_coherent(importer, DMA_BIT_MASK(64));
	if (err)
		shca_foreign_exit();
	return err;
}

void shca_foreign_exit(void)
{
	root_device_unregister(importer);
}
