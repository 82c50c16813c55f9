/* SPDX-License-Identifier: GPL-2.0 */
/* Setting up shca_env_crc32(). */
#ifndef SHCA_HOST_CRC_H
#define SHCA_HOST_CRC_H

void shca_crc_init(void);
void shca_crc_exit(void);

#endif /* SHCA_HOST_CRC_H */
