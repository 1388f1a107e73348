IMAGE ?= berth:$(shell node -p "require('./package.json').version")
ARCH ?= $(subst x64,amd64,$(shell node -p process.arch))
SEED ?= 1
MINUTES ?= 30
KERNELS ?= 6.1 6.12
BIN := node_modules/.bin
# The local cluster, its packages and the image builders need root.
ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$(PATH)")
LAB_CLI := $(ROOT) $(BIN)/tsx test/lab/main.ts
# Takes a name and a command. If that fails, its output and its cluster's logs stay in failures/.
KEEP := scripts/keep-failure

.NOTPARALLEL:
.PHONY: build image image-inputs generate format lint test test-lanes test-config test-unit test-node test-integration \
	test-integration-slow test-e2e test-e2e-slow test-iptables test-bgp test-networks test-racks test-dhcp test-contract test-peer test-traffic test-clients test-gateway test-lifecycle test-on-call test-egress test-many-nodes test-maintenance test-upgrade test-upgrade-last test-kubeadm test-hosts test-kernels test-arm64 test-netbox \
	bench soak demo down notice

build: node_modules/.installed
	node scripts/bundle.mjs

node_modules/.installed: package.json package-lock.json
	npm ci --ignore-scripts
	@touch $@

# koffi, with its binary for one architecture.
dist/native/%/.installed: package.json package-lock.json
	mkdir -p $(@D) && cp $^ .npmrc $(@D)
	npm ci --prefix=$(@D) --omit=dev --ignore-scripts --os=linux --cpu=$(subst amd64,x64,$*)
	@touch $@

image-inputs: build dist/native/$(ARCH)/.installed

image: image-inputs
	$(LAB_CLI) image '$(IMAGE)' '$(ARCH)'

# Rewrites every file that says that it is generated.
generate: node_modules/.installed
	$(LAB_CLI) tools
	$(BIN)/tsx scripts/generate.ts

format: node_modules/.installed
	$(BIN)/prettier --log-level warn --write .

lint: node_modules/.installed
	$(BIN)/prettier --log-level warn --check .
	$(BIN)/oxlint --type-aware --deny-warnings
	$(BIN)/tsc

test:
	@$(KEEP) test $(MAKE) --no-print-directory test-lanes

# The suites with a lab mostly wait, so two run at a time, and the others take the CPU time that is left.
# The end-to-end suite's output comes first.
# The shell makes a background job deaf to Ctrl-C, which env undoes.
test-lanes: image-inputs
	$(LAB_CLI) checkers
	@env --default-signal=INT nice $(MAKE) --assume-old=build --keep-going \
		lint test-config test-unit >"$$BERTH_FAILURE_FOLDER/no-lab.log" 2>&1 & no_lab=$$!; \
	env --default-signal=INT $(MAKE) --assume-old=build --keep-going $(if $(LAB),LAB=$(LAB)-beside) \
		test-node test-integration test-upgrade >"$$BERTH_FAILURE_FOLDER/beside.log" 2>&1 & beside=$$!; \
	$(MAKE) --assume-old=build test-e2e; status=$$?; \
	for job in $$no_lab $$beside; do wait $$job || status=$$?; done; \
	cat "$$BERTH_FAILURE_FOLDER/no-lab.log" "$$BERTH_FAILURE_FOLDER/beside.log"; exit $$status

test-config: node_modules/.installed
	$(LAB_CLI) checkers
	@$(KEEP) generated $(BIN)/tsx scripts/generate.ts --check
	@$(KEEP) config $(BIN)/mocha 'test/config/*.test.ts' $(MOCHA)

test-unit: build
	@$(KEEP) unit $(BIN)/mocha 'test/unit/**/*.test.ts' $(MOCHA)

test-node: build
	@$(KEEP) node $(LAB_CLI) test node $(MOCHA)

test-integration: build
	@$(KEEP) integration $(LAB_CLI) test integration $(MOCHA)

test-integration-slow: build
	@$(KEEP) integration-slow $(LAB_CLI) test integration-slow $(MOCHA)

test-e2e: image-inputs
	@$(KEEP) e2e $(LAB_CLI) test e2e $(MOCHA)

test-e2e-slow: image-inputs
	@$(KEEP) e2e-slow $(LAB_CLI) test e2e-slow $(MOCHA)

test-iptables: image-inputs
	@$(KEEP) iptables $(LAB_CLI) test e2e-iptables $(MOCHA)

test-bgp: image-inputs
	@ROUTERS='FRR GoBGP BIRD' $(KEEP) bgp $(LAB_CLI) test bgp $(MOCHA)

test-networks: image-inputs
	@$(KEEP) networks $(LAB_CLI) test networks $(MOCHA)

test-racks: image-inputs
	@RACKS=2 $(KEEP) racks $(LAB_CLI) test racks $(MOCHA)

test-dhcp: image-inputs
	@$(KEEP) dhcp $(LAB_CLI) test dhcp $(MOCHA)

test-contract: image-inputs
	@$(KEEP) contract $(LAB_CLI) test contract $(MOCHA)

test-peer: image-inputs
	@$(KEEP) peer $(LAB_CLI) test peer $(MOCHA)

test-traffic: image-inputs
	@$(KEEP) traffic $(LAB_CLI) test traffic $(MOCHA)

test-clients: image-inputs
	@$(KEEP) clients $(LAB_CLI) test clients $(MOCHA)

test-gateway: image-inputs
	@$(KEEP) gateway $(LAB_CLI) test gateway $(MOCHA)

test-lifecycle: image-inputs
	@$(KEEP) lifecycle $(LAB_CLI) test lifecycle $(MOCHA)

test-on-call: image-inputs
	@$(KEEP) on-call $(LAB_CLI) test on-call $(MOCHA)

test-egress: image-inputs
	@$(KEEP) egress $(LAB_CLI) test egress $(MOCHA)

test-many-nodes: build
	@$(KEEP) many-nodes $(LAB_CLI) test many-nodes $(MOCHA)

test-maintenance: image-inputs
	@$(KEEP) maintenance $(LAB_CLI) test maintenance $(MOCHA)

test-upgrade: image-inputs
	@$(KEEP) upgrade $(LAB_CLI) test upgrade $(MOCHA)

test-upgrade-last: image-inputs
	@$(KEEP) upgrade-last $(LAB_CLI) test upgrade-last $(MOCHA)

test-kubeadm: image-inputs
	@$(KEEP) kubeadm $(LAB_CLI) test kubeadm $(MOCHA)

test-hosts: image-inputs
	@$(KEEP) hosts $(LAB_CLI) test hosts $(MOCHA)

test-kernels: build dist/native/amd64/.installed
	@for kernel in $(KERNELS); do MACHINE=$$kernel $(KEEP) kernel-$$kernel $(LAB_CLI) test kernels $(MOCHA) || exit; done

test-arm64: build dist/native/arm64/.installed
	@MACHINE=arm64 $(KEEP) arm64 $(LAB_CLI) test kernels --fgrep '[arm64]'

test-netbox: build
	@$(KEEP) netbox $(LAB_CLI) test netbox $(MOCHA)

bench: image-inputs
	@$(KEEP) bench $(LAB_CLI) bench $(SCENARIOS)

soak: image-inputs
	@$(KEEP) soak $(LAB_CLI) soak '$(SEED)' '$(MINUTES)'

demo: notice image-inputs
	$(LAB_CLI) demo

notice:
	@cat test/lab/notice.txt

down: node_modules/.installed
	$(LAB_CLI) down
