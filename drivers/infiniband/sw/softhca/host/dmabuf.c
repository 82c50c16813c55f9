// SPDX-License-Identifier: GPL-2.0
/*
 * An export as a descriptor. It is a dma-buf only so that ibv_reg_dmabuf_mr()
 * takes it. A mapping or another driver's attachment would reach the pages past
 * the gate, where neither rights nor revocation hold, so there is none.
 */
#include <linux/dma-buf.h>
#include <linux/module.h>

#include "compat.h"
#include "host/export.h"

SHCA_IMPORT_DMA_BUF;

static int refuse_attach(struct dma_buf *dmabuf, struct dma_buf_attachment *attachment)
{
	return -EOPNOTSUPP;
}

/* The dma-buf core insists on these two, though they need an attachment. */
static struct sg_table *refuse_map(struct dma_buf_attachment *attachment,
				   enum dma_data_direction direction)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static void nothing_to_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
			     enum dma_data_direction direction)
{
}

static void release(struct dma_buf *dmabuf)
{
	shca_export_unuse(dmabuf->priv);
}

static const struct dma_buf_ops export_ops = {
	.attach = refuse_attach,
	.map_dma_buf = refuse_map,
	.unmap_dma_buf = nothing_to_unmap,
	.release = release,
};

/* Takes over the caller's use of @export, on failure too. */
struct file *shca_export_file(struct shca_export *export)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dmabuf;

	info.ops = &export_ops;
	info.size = export->extent.length;
	info.flags = O_RDONLY;
	info.priv = export;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf)) {
		shca_export_unuse(export);
		return ERR_CAST(dmabuf);
	}
	return dmabuf->file;
}

/* The export behind @fd, with the caller as a new user. */
struct shca_export *shca_export_use_fd(int fd)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);
	struct shca_export *export = ERR_PTR(-EOPNOTSUPP);

	if (IS_ERR(dmabuf))
		return ERR_CAST(dmabuf);
	if (dmabuf->ops == &export_ops) {
		export = dmabuf->priv;
		refcount_inc(&export->users);
	}
	dma_buf_put(dmabuf);
	return export;
}
