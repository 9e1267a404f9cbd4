# shellcheck shell=sh
# What both boxes must pass. Sourced in vagrant/, with $fumehood, $here and $work/ssh-config.

step() {
    echo "######## $(date +%T) $*"
}

in_vm() {
    ssh -n -F "$work/ssh-config" review "$@"
}

same_as_here() {
    step "fumehood $*"
    { "$fumehood" "$@" || echo "status $?"; } | sed "s|$PWD/|/home/vagrant/|" >"$work/expected"
    { in_vm fumehood "$@" || echo "status $?"; } >"$work/actual"
    diff -u "$work/expected" "$work/actual"
    grep -q docker.sock "$work/actual"
    tail -n 3 "$work/actual"
}

check_the_vm() {
    same_as_here show incidents/sample.zip
    same_as_here replay incidents/sample.zip
    same_as_here replay incidents/sample.zip --policy incidents/no-hooks.toml

    step "fumehood exposure"
    in_vm fumehood exposure example/colours --from incidents/fleet | grep 'build-1  /home/dev/.aws/credentials'

    step "fumehood doctor"
    in_vm fumehood doctor

    step "BCC's execsnoop watches a session on bpf-lsm"
    scp -q -F "$work/ssh-config" "$here/witness.sh" review:
    in_vm sh witness.sh
}
