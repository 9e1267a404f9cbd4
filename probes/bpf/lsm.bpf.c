// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The bpf-lsm back end: security hooks refuse, and record what they let through.
#include "lsm_files.h"
#include "lsm_ioctls.h"
#include "lsm_programs.h"
#include "lsm_sockets.h"
#include "lsm_tasks.h"
#include "limited.h"
#include "processes.h"
