# SPDX-License-Identifier: GPL-2.0
"""Every cost goes to the tenant that caused it, and a tenant harms only itself."""
