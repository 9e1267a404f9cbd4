#!/bin/sh
# Runs in the VM: BCC's execsnoop and a session's record must both show one exec, and the record a denial.
set -eu
mkdir project
cd project
sudo PYTHONUNBUFFERED=1 timeout 900 execsnoop-bpfcc >../execs 2>../errors &
snoop=$!
# It prints its heading before it opens its buffer, so wait for an exec to show.
until grep -q /bin/true ../execs; do
    [ -d /proc/$snoop ] || { cat ../errors >&2; exit 1; }
    /bin/true
    sleep 2
done

fumehood run --backend bpf-lsm -- touch inside ../outside || true
[ -e inside ]
[ ! -e ../outside ]
fumehood show last --json | jq -e '.denied[0].target == "/home/vagrant/outside" and .complete'
pid=$(fumehood show last --json | jq '.ran[0].pid')
grep "^touch  *$pid .* inside ../outside" ../execs
sudo kill $snoop
