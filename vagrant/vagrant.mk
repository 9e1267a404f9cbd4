# The reviewers' VM: see docs/guides/review-vm.md. The Makefile includes this.

VAGRANT_PACKAGES := dnsmasq-base iproute2 iptables libvirt-daemon libvirt-daemon-driver-qemu openssh-client \
	qemu-system-x86 qemu-utils rsync vagrant vagrant-libvirt
SAMPLE_PACKAGES := curl git iproute2 socat $(if $(wildcard /usr/bin/node),,nodejs) $(if $(wildcard /usr/bin/npm),,npm)

.PHONY: test-vagrant test-vagrant-arm64 vagrant-sample vagrant-fleet-sample

test-vagrant: venv
	@$(APT_INSTALL) $(VAGRANT_PACKAGES)
	@$(IN_COPY) $(AS_ROOT) sh tests/vagrant/boot.sh "$(FUMEHOOD_DEV_DIR)/venv"

test-vagrant-arm64: venv
	@$(APT_INSTALL) iproute2 openssh-client qemu-efi-aarch64 qemu-system-arm vagrant
	@$(IN_COPY) $(AS_ROOT) sh tests/vagrant/boot-arm64.sh "$(FUMEHOOD_DEV_DIR)/venv"

vagrant-sample: venv
	@$(APT_INSTALL) $(SAMPLE_PACKAGES)
	@$(AS_ROOT) sh vagrant/sample/record.sh "$(FUMEHOOD_DEV_DIR)/venv" vagrant/incidents/sample.zip

vagrant-fleet-sample: tools
	@$(APT_INSTALL) $(SAMPLE_PACKAGES)
	@$(AS_ROOT) sh vagrant/sample/record-fleet.sh "$(FUMEHOOD_DEV_DIR)/venv" vagrant/incidents/fleet
