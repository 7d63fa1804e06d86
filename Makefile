# Each target sets up all that it needs under .work/. See CONTRIBUTING.md.
SHELL := bash
PYTHON ?= python3
VENV := $(CURDIR)/.work/venv
export PATH := $(VENV)/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.work/collections
READY := $(VENV)/.locked
WITH_SANDBOX := tests/with-sandbox

.PHONY: demo demo-down test quick generate docs lint sanity test-long test-all test-vm sweep bench scale lock

demo: $(READY)
	@tests/demo

demo-down:
	tests/sandbox/lab down

test: $(READY)
	tests/run short

quick: $(READY)
	ruff check . && ruff format --check . && mypy
	pytest -q tests/unit

generate: $(READY)
	PYTHONPATH=.work/collections python -P tests/support/role_files.py

docs: $(READY)
	python -P tests/support/manual.py
lint: $(READY)
	ruff check . && ruff format --check . && mypy
	ansible-lint

sanity: $(READY)
	tests/sanity/run

test-long: $(READY)
	tests/run long

test-all: $(READY)
	tests/run all

test-vm: $(READY)
	tests/kubernetes/install
	$(WITH_SANDBOX) sh -ec 'tests/sandbox/lab vm; CI=true pytest -rP tests/vm'

sweep: $(READY)
	tests/kubernetes/install
	$(WITH_SANDBOX) tests/run-sweep $(PARTS)

bench: $(READY)
	$(WITH_SANDBOX) tests/bench/run
	tests/kubernetes/install
	$(WITH_SANDBOX) sh -ec 'for work in boot kubernetes thousand; do tests/bench/on-guests $$work; done'

scale: $(READY)
	tests/kubernetes/install
	$(WITH_SANDBOX) sh -ec 'for work in workers large_etcd fleet; do tests/bench/on-guests $$work; done'

lock: $(READY)
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 tests/requirements.in -o tests/requirements.txt

$(READY): tests/requirements.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	test -x $(VENV)/bin/uv || $(VENV)/bin/pip install --quiet "$$(grep '^uv==' $<)"
	$(VENV)/bin/uv pip install --quiet --compile-bytecode --python $(VENV)/bin/python -r $<
	mkdir -p .work/collections/ansible_collections/capo
	ln -sfn ../../../.. .work/collections/ansible_collections/capo/infra
	touch $@
