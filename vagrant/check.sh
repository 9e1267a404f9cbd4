#!/bin/sh
# Runs in the VM, last. A lack is only named: records open in any case.
set -eu
fumehood --version
grep -qw bpf /sys/kernel/security/lsm ||
    echo "BPF LSM is off. Try 'vagrant reload', then see 'fumehood doctor'." >&2
[ -d "/lib/modules/$(uname -r)/build" ] ||
    echo "BCC lacks this kernel's headers. Install linux-headers-$(uname -r)." >&2
