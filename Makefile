IMAGE ?= berth:$(shell node -p "require('./package.json').version")
ARCH ?= $(subst x64,amd64,$(shell node -p process.arch))
SEED ?= 1
MINUTES ?= 30
BIN := node_modules/.bin
# The local cluster, its packages and the image builders need root.
ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$(PATH)")
LAB := $(ROOT) $(BIN)/tsx test/lab/main.ts

.NOTPARALLEL:
.PHONY: build image image-inputs generate format lint test test-config test-unit test-integration test-e2e test-netbox \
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
	$(LAB) image '$(IMAGE)' '$(ARCH)'

# Rewrites every file that says that it is generated.
generate: node_modules/.installed
	$(LAB) tools
	$(BIN)/tsx scripts/generate.ts

format: node_modules/.installed
	$(BIN)/prettier --log-level warn --write .

lint: node_modules/.installed
	$(BIN)/prettier --log-level warn --check .
	$(BIN)/oxlint --type-aware --deny-warnings
	$(BIN)/tsc

# The end-to-end suite mostly waits, so the others run beside it. Their output follows its own.
test: lint image-inputs
	$(LAB) checkers
	@$(MAKE) --assume-old=build test-config test-unit test-integration >dist/beside.log 2>&1 & \
	$(MAKE) --assume-old=build test-e2e; e2e=$$?; wait $$!; others=$$?; cat dist/beside.log; exit $$((e2e | others))

test-config: node_modules/.installed
	$(LAB) checkers
	$(BIN)/tsx scripts/generate.ts --check
	$(BIN)/mocha 'test/config/*.test.ts' $(MOCHA)

test-unit: build
	$(BIN)/mocha 'test/unit/*.test.ts' $(MOCHA)

test-integration: build
	$(LAB) test integration $(MOCHA)

test-e2e: image-inputs
	$(LAB) test e2e $(MOCHA)
	$(if $(MOCHA)$(CNI),,$(LAB) test e2e-iptables)

test-netbox: build
	$(LAB) test netbox $(MOCHA)

bench: image-inputs
	$(LAB) bench $(SCENARIOS)

soak: image-inputs
	$(LAB) soak '$(SEED)' '$(MINUTES)'

demo: notice image-inputs
	$(LAB) demo

notice:
	@cat test/lab/notice.txt

down: node_modules/.installed
	$(LAB) down
