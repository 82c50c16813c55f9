/* SPDX-License-Identifier: GPL-2.0 */
/* What the module offers its drop-in companion. */
#ifndef SHCA_SOFTHCA_H
#define SHCA_SOFTHCA_H

struct net_device;

enum shca_face {
	SHCA_FACE_NATIVE,	/* for our provider */
	SHCA_FACE_RXE,		/* for the stock rxe provider */
};

int shca_device_add(const char *name, struct net_device *ndev, enum shca_face face);

#endif /* SHCA_SOFTHCA_H */
