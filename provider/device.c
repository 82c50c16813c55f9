// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Registration with libibverbs, contexts, and queries of the device. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "dv.h"

static int query_device(struct ibv_context *context,
			const struct ibv_query_device_ex_input *input,
			struct ibv_device_attr_ex *attr, size_t attr_size)
{
	struct shca_cmd_query_device_resp resp = {};
	size_t resp_size = sizeof(resp);
	struct ibv_device_attr_ex all;
	uint64_t version;
	int err;

	if (attr_size < sizeof(attr->orig_attr))
		return EINVAL;
	/* Always the extended command, since only that can tell the module who is asking. */
	err = ibv_cmd_query_device_any(context, input, &all, sizeof(all), &resp.ibv_resp,
				       &resp_size);
	if (err)
		return err;

	version = resp.ibv_resp.base.fw_ver;
	snprintf(all.orig_attr.fw_ver, sizeof(all.orig_attr.fw_ver), "%u.%u.%u",
		 (uint16_t)(version >> 32), (uint16_t)(version >> 16), (uint16_t)version);
	memset(attr, 0, attr_size);
	memcpy(attr, &all, attr_size < sizeof(all) ? attr_size : sizeof(all));
	return 0;
}

/* As on hardware, all of the count is in tv_nsec. */
static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	struct timespec now;

	(void)context;
	if (!check_comp_mask(values->comp_mask, IBV_VALUES_MASK_RAW_CLOCK))
		return EINVAL;
	clock_gettime(CLOCK_MONOTONIC, &now);
	if (values->comp_mask)
		values->raw_clock = (struct timespec){
			.tv_nsec = now.tv_sec * 1000000000L + now.tv_nsec,
		};
	return 0;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	struct ibv_query_port cmd;

	return ibv_cmd_query_port(context, port, attr, &cmd, sizeof(cmd));
}

static void free_context(struct ibv_context *ibctx)
{
	struct shca_context *context = container_of(ibctx, struct shca_context, verbs.context);

	verbs_uninit_context(&context->verbs);
	free(context);
}

static void async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	(void)context;
	(void)event;
	shca_explain_if_asked();
}

static const struct verbs_context_ops context_ops = {
	.advise_mr = ibv_cmd_advise_mr,
	.alloc_dm = shca_alloc_dm,
	.alloc_mw = shca_alloc_mw,
	.alloc_parent_domain = shca_alloc_parent_domain,
	.alloc_pd = shca_alloc_pd,
	.alloc_td = shca_alloc_td,
	.async_event = async_event,
	.attach_mcast = ibv_cmd_attach_mcast,
	.bind_mw = shca_bind_mw,
	.close_xrcd = shca_close_xrcd,
	.create_ah = shca_create_ah,
	.create_cq = shca_create_cq,
	.create_cq_ex = shca_create_cq_ex,
	.create_qp = shca_create_qp,
	.create_qp_ex = shca_create_qp_ex,
	.create_srq = shca_create_srq,
	.create_srq_ex = shca_create_srq_ex,
	.dealloc_mw = shca_dealloc_mw,
	.dealloc_pd = shca_dealloc_pd,
	.dealloc_td = shca_dealloc_td,
	.dereg_mr = shca_dereg_mr,
	.destroy_ah = shca_destroy_ah,
	.destroy_cq = shca_destroy_cq,
	.destroy_qp = shca_destroy_qp,
	.destroy_srq = shca_destroy_srq,
	.detach_mcast = shca_detach_mcast,
	.free_context = free_context,
	.free_dm = shca_free_dm,
	.get_srq_num = shca_get_srq_num,
	.import_dm = shca_import_dm,
	.import_mr = shca_import_mr,
	.import_pd = shca_import_pd,
	.modify_cq = shca_modify_cq,
	.modify_qp = shca_modify_qp,
	.modify_srq = shca_modify_srq,
	.open_qp = shca_open_qp,
	.open_xrcd = shca_open_xrcd,
	.poll_cq = shca_poll_cq,
	.post_recv = shca_post_recv,
	.post_send = shca_post_send,
	.post_srq_recv = shca_post_srq_recv,
	.query_device_ex = query_device,
	.query_port = query_port,
	.query_qp = shca_query_qp,
	.query_rt_values = query_rt_values,
	.query_srq = shca_query_srq,
	.reg_dm_mr = shca_reg_dm_mr,
	.reg_dmabuf_mr = shca_reg_dmabuf_mr,
	.reg_mr = shca_reg_mr,
	.req_notify_cq = ibv_cmd_req_notify_cq,
	.rereg_mr = shca_rereg_mr,
	.resize_cq = shca_resize_cq,
	.unimport_dm = shca_unimport_dm,
	.unimport_mr = shca_unimport_mr,
	.unimport_pd = shca_unimport_pd,
};

static struct verbs_context *alloc_context(struct ibv_device *device, int cmd_fd,
					   void *private_data)
{
	struct shca_cmd_context_resp resp = {};
	struct shca_cmd_context cmd = {};
	struct shca_context *context;
	int err;

	(void)private_data;
	context = verbs_init_and_alloc_context(device, cmd_fd, context, verbs, SOFTHCA_DRIVER_ID);
	if (!context)
		return NULL;

	if (shca_switch_is_on("SOFTHCA_NO_WORKER"))
		cmd.flags = SOFTHCA_CONTEXT_NO_WORKER;
	err = ibv_cmd_get_context(&context->verbs, &cmd.ibv_cmd, sizeof(cmd),
				  &resp.ibv_resp, sizeof(resp));
	if (err) {
		verbs_uninit_context(&context->verbs);
		return shca_create_failed(context, err);
	}

	verbs_set_ops(&context->verbs, &context_ops);
	shca_explain_start();
	return &context->verbs;
}

static struct verbs_context *import_context(struct ibv_device *device, int cmd_fd)
{
	struct shca_context *context;
	int err;

	context = verbs_init_and_alloc_context(device, cmd_fd, context, verbs, SOFTHCA_DRIVER_ID);
	if (!context)
		return NULL;

	err = ibv_cmd_query_context(&context->verbs.context, NULL);
	if (err) {
		/* The descriptor stays the caller's, as when libibverbs itself refuses it. */
		context->verbs.context.cmd_fd = -1;
		verbs_uninit_context(&context->verbs);
		return shca_create_failed(context, err);
	}

	verbs_set_ops(&context->verbs, &context_ops);
	shca_explain_start();
	return &context->verbs;
}

static struct verbs_device *alloc_device(struct verbs_sysfs_dev *sysfs)
{
	(void)sysfs;
	return calloc(1, sizeof(struct verbs_device));
}

static void free_device(struct verbs_device *device)
{
	free(device);
}

static const struct verbs_match_ent match_table[] = {
	VERBS_DRIVER_ID(SOFTHCA_DRIVER_ID),
	{}
};

static const struct verbs_device_ops device_ops = {
	.name = "softhca",
	.match_min_abi_version = SOFTHCA_ABI_VERSION,
	.match_max_abi_version = SOFTHCA_ABI_VERSION,
	.match_table = match_table,
	.alloc_device = alloc_device,
	.uninit_device = free_device,
	.alloc_context = alloc_context,
	.import_context = import_context,
};

bool softhcadv_is_supported(struct ibv_device *device)
{
	return verbs_get_device(device)->ops == &device_ops;
}

PROVIDER_DRIVER(softhca, device_ops);
