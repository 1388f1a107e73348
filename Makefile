IMAGE ?= berth:$(shell node -p "require('./package.json').version")
BIN := node_modules/.bin
# The local cluster, its packages and the image builders need root.
ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$(PATH)")
LAB := $(ROOT) $(BIN)/tsx test/lab/main.ts

.NOTPARALLEL:
.PHONY: build image generate format lint test test-generated test-unit test-integration test-e2e test-netbox bench demo down notice

build: node_modules/.installed
	node scripts/bundle.mjs

node_modules/.installed: package.json package-lock.json
	npm ci --ignore-scripts
	@touch $@

image: build
	$(LAB) image '$(IMAGE)'

# Rewrites crds/, the chart's copy of them and config/install.yaml.
generate: node_modules/.installed
	$(LAB) tools
	$(BIN)/tsx scripts/generate.ts

format: node_modules/.installed
	$(BIN)/prettier --log-level warn --write .

lint: node_modules/.installed
	$(BIN)/prettier --log-level warn --check .
	$(BIN)/oxlint --type-aware --deny-warnings
	$(BIN)/tsc

# The end-to-end suite mostly waits, so the other two run beside it. Their output follows its own.
test: lint test-generated build
	@$(MAKE) --assume-old=build test-unit test-integration >dist/beside.log 2>&1 & \
	$(MAKE) --assume-old=build test-e2e; e2e=$$?; wait $$!; others=$$?; cat dist/beside.log; exit $$((e2e | others))

test-generated: node_modules/.installed
	$(LAB) tools
	$(BIN)/tsx scripts/generate.ts --check

test-unit: node_modules/.installed
	$(BIN)/mocha 'test/unit/*.test.ts' $(MOCHA)

test-integration: build
	$(LAB) test integration $(MOCHA)

test-e2e: build
	$(LAB) test e2e $(MOCHA)
	$(if $(MOCHA),,$(LAB) test e2e-iptables)

test-netbox: build
	$(LAB) test netbox $(MOCHA)

bench: build
	$(LAB) bench $(SCENARIOS)

demo: notice build
	$(LAB) demo

notice:
	@cat test/lab/notice.txt

down: node_modules/.installed
	$(LAB) down
