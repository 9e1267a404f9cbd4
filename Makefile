# For Debian and Ubuntu, as root or as a user with sudo. Each target installs what it needs.

SESSION_PACKAGES := libbpf1 python3-venv rsync
GUEST_PACKAGES := qemu-system-x86 busybox-static kmod zstd
BENCH_PACKAGES := gcc git iproute2 libc6-dev passt $(if $(shell command -v chromium || command -v chromium-browser),,chromium)
TEST_PACKAGES := $(GUEST_PACKAGES) $(BENCH_PACKAGES) \
	acl attr btrfs-progs bubblewrap curl dbus e2fsprogs git git-lfs libseccomp2 make openssh-client openssl procps prometheus \
	socat sqlite3 sudo systemd tmux util-linux \
	bash-completion fish groff-base mandoc zsh \
	$(if $(shell command -v node),,nodejs) $(if $(shell command -v npm),,npm) \
	libpython$$(/usr/bin/python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')-testsuite
PYTHON_TOOLS := playwright pytest pytest-xdist hypothesis jsonschema ocsf-json-schema zizmor ruff mypy types-protobuf types-psutil types-tqdm types-setuptools import-linter
AGENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3
# Only the long tests run these.
NPM_AGENTS := @google/gemini-cli@0.72.0 @github/copilot@1.0.102 opencode-ai@1.19.5
AIDER := aider-chat==0.86.2
HERMES := hermes-agent[mcp]==0.19.0
# What the benchmarks compare with, besides Codex. sandbox-runtime needs ripgrep and socat.
RIVAL_PACKAGES := bpfcc-tools bubblewrap ripgrep socat strace \
	$(if $(shell command -v node),,nodejs) $(if $(shell command -v npm),,npm)
RIVALS := @anthropic-ai/sandbox-runtime@0.0.84

FUMEHOOD_DEV_DIR ?= /opt/fumehood-dev
override FUMEHOOD_DEV_DIR := $(abspath $(FUMEHOOD_DEV_DIR))
export FUMEHOOD_DEV_DIR
BACKEND ?= auto
GUEST ?= 6.1
# Started in this order, one for each core: after the linters, the longest first.
TEST_RUNS ?= lint 6.1 host 6.12-systemd 6.12-no-bpf
PYTHONS := 3.12 3.13 3.14

AS_ROOT := sh "$(CURDIR)/scripts/as-root.sh"
APT_INSTALL := sh "$(CURDIR)/scripts/apt-install.sh"
PYTHON := "$(FUMEHOOD_DEV_DIR)/venv/bin/python"
# Everything runs in a copy of the checkout: see scripts/install.sh.
IN_COPY := cd "$(FUMEHOOD_DEV_DIR)/copy-of-checkout" &&
RUN_TESTS := $(IN_COPY) $(AS_ROOT) $(PYTHON) -m tests.run_all

.PHONY: help deb demo check test lint test-host test-guest test-long test-hosts bench clean venv tools test-packages
.NOTPARALLEL:

help:
	@echo 'make demo [BACKEND=bpf-lsm]      one forbidden write in four forms, ending on a receipt'
	@echo 'make deb [ARCH=arm64]            builds the package for this Debian or Ubuntu, in dist/'
	@echo 'make check [ARGS=...]            the linters, the unit tests and a cut through every area, on this host'
	@echo 'make test                        the linters, then the tests on this host and in three guests'
	@echo 'make lint                        ruff, mypy and import-linter'
	@echo 'make test-host [ARGS=...]        the tests on this host; ARGS go to pytest'
	@echo 'make test-guest GUEST=6.1 [ARGS] the tests in one guest: 6.1, 6.12-systemd or 6.12-no-bpf'
	@echo 'make test-long                   the long tests, on this host and in three guests; then test-hosts'
	@echo 'make test-hosts                  other kernels, arm64, a likeness of Ubuntu and later Pythons'
	@echo 'make test-vagrant                builds the VM for reviewers, boots it under emulation and tries it'
	@echo 'make test-vagrant-arm64          the same for the VM for Apple silicon'
	@echo 'make vagrant-sample              records the sample incident anew'
	@echo 'make vagrant-fleet-sample        records the sample archive anew'
	@echo 'make bench [ARGS=...]            the benchmarks; try ARGS=--help'
	@echo 'make clean                       remove what these made, except the downloaded kernels'

demo: venv
	@$(IN_COPY) if [ "$(BACKEND)" = bpf-lsm ] && ! $(PYTHON) -m demo.host_check bpf-lsm; then \
		$(APT_INSTALL) $(GUEST_PACKAGES) && \
		echo 'Booting a guest that can. Without KVM, allow a minute or two.' >&2 && \
		$(AS_ROOT) $(PYTHON) -m tests.guests run any -- $(PYTHON) -m demo --backend bpf-lsm $(ARGS); \
	else \
		$(PYTHON) -m demo --backend "$(BACKEND)" $(ARGS); \
	fi

deb:
	@$(APT_INSTALL) python3-venv rsync
	@sh scripts/build-deb.sh dist $(ARCH)

check: test-packages
	@$(RUN_TESTS) lint quick -- $(ARGS)

test: test-packages
	@$(RUN_TESTS) $(TEST_RUNS) -- $(ARGS)

lint: tools
	@$(RUN_TESTS) lint

test-host: test-packages
	@$(RUN_TESTS) host -- $(ARGS)

test-guest: test-packages
	@$(RUN_TESTS) $(GUEST) -- $(ARGS)

test-long: test-packages
	@$(APT_INSTALL) bpfcc-tools ccache default-jdk-headless golang-go postgresql
	@$(AS_ROOT) sh scripts/install.sh npm-agents $(NPM_AGENTS)
	@$(AS_ROOT) sh scripts/install.sh pypi-agent aider '$(AIDER)'
	@$(AS_ROOT) sh scripts/install.sh pypi-agent hermes '$(HERMES)'
	@$(IN_COPY) $(AS_ROOT) $(PYTHON) -m tests.unpacked
	@$(AS_ROOT) sh scripts/build-deb.sh "$(FUMEHOOD_DEV_DIR)/deb"
	@$(RUN_TESTS) 6.1 host 6.12-systemd -- --long $(ARGS)
	@$(if $(ARGS),,$(MAKE) --no-print-directory test-hosts)

# docs/start/hosts.md has the table of these.
test-hosts: test-6.18 test-7.x test-ubuntu-like test-arm64 test-arm64-package $(PYTHONS:%=test-python-%)

test-6.18 test-7.x: test-%: test-packages
	@$(RUN_TESTS) $* -- tests/conformance tests/host/test_choice.py

test-ubuntu-like: test-packages
	@$(RUN_TESTS) ubuntu-like -- --native tests/conformance tests/client tests/host/test_like_ubuntu.py

test-arm64: test-packages
	@$(APT_INSTALL) qemu-system-arm
	@$(RUN_TESTS) 6.12-arm64 6.1-arm64 -- tests/conformance tests/host/test_choice.py

test-arm64-package: test-packages
	@$(APT_INSTALL) qemu-system-arm
	@$(AS_ROOT) sh scripts/build-deb.sh "$(FUMEHOOD_DEV_DIR)/deb" arm64
	@$(RUN_TESTS) 6.12-arm64-systemd -- --long tests/service/test_package.py

# 0.1.0, whose sessions that file starts, hangs on conda-forge's builds.
$(PYTHONS:%=test-python-%): test-python-%:
	@$(AS_ROOT) sh scripts/install.sh python $*
	@FUMEHOOD_DEV_PYTHON="$(FUMEHOOD_DEV_DIR)/python-$*/conda/bin/python" $(MAKE) --no-print-directory check \
		FUMEHOOD_DEV_DIR="$(FUMEHOOD_DEV_DIR)/python-$*" ARGS=--ignore=tests/upgrades/test_release_sessions.py

bench: tools
	@$(APT_INSTALL) $(BENCH_PACKAGES) $(GUEST_PACKAGES) $(RIVAL_PACKAGES)
	-@$(AS_ROOT) sh scripts/install.sh agents $(AGENTS)
	-@$(AS_ROOT) sh scripts/install.sh rivals $(RIVALS)
	-@$(AS_ROOT) sh scripts/install-release.sh
	@$(IN_COPY) $(AS_ROOT) $(PYTHON) -m benchmarks --backend "$(BACKEND)" $(ARGS)

clean:
	rm -rf build dist *.egg-info .hypothesis .import_linter_cache .mypy_cache .ruff_cache
	find . -name __pycache__ -prune -exec rm -rf {} +
	$(AS_ROOT) rm -rf $(foreach part,venv agents more-agents deb rivals releases copy-of-checkout logs programs $(PYTHONS:%=python-%),"$(FUMEHOOD_DEV_DIR)/$(part)")

venv:
	@$(APT_INSTALL) $(SESSION_PACKAGES)
	@$(AS_ROOT) sh scripts/install.sh checkout

tools: venv
	@$(AS_ROOT) sh scripts/install.sh tools $(PYTHON_TOOLS)

test-packages: tools
	@$(APT_INSTALL) $(TEST_PACKAGES)
	@$(AS_ROOT) sh scripts/install.sh agents $(AGENTS)
	-@$(AS_ROOT) sh scripts/install-release.sh

include vagrant/vagrant.mk
