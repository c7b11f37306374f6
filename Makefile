PYTHON ?= python3
BIN := .venv/bin
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
IMAGE := deployments/compose
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: run install test smoke-newest smoke-floors lint test-browser test-long test-models benchmark benchmark-more constraints postgresql

run: .venv/runnable  ## Build the library from SOURCE, or from generated sample files. SEARCH=1 adds search
ifeq ($(SEARCH),1)
	@$(BIN)/python -m media_assets.library.forecast "$$SOURCE"
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable ".[search]"
endif
	@$(if $(SOURCE),MEDIA_ASSETS_SOURCE="$$SOURCE") $(if $(filter 1,$(SEARCH)),MEDIA_ASSETS_SEARCH=on) $(BIN)/media-assets build -m media_assets.definitions
	@echo
	@echo "To see the results and keep them up to date:  $(BIN)/media-assets up$${SOURCE:+ \"$$SOURCE\"}$(if $(filter 1,$(SEARCH)), --search)"
	@echo "To find something in them:  $(BIN)/media-assets search WORDS"

install: .venv/installed

# No test tools: some have no wheels for older Macs. Nor have all the decoders, and compiling those needs C libraries.
.venv/runnable: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable .
	@for extra in av images; do \
		$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt \
			$(addprefix --only-binary ,av imagecodecs rawpy resvg-py) --editable ".[$$extra]" || \
		echo "The $$extra extra could not be installed here, so the files that need it are listed as failures."; \
	done
	$(BIN)/python -m compileall -q media_assets
	touch $@

.venv/installed: .venv/runnable
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable ".[dev]"
	touch $@

test: install
	$(BIN)/pytest --numprocesses auto --dist worksteal

# What leans hardest on Python itself and on libraries: decoders, shared memory, S3, and Dagster around the library.
SMOKE := $(addprefix media_assets_tests/,test_platforms.py orchestration/test_unofficial.py media store/test_s3_settings.py sources/test_buckets.py transforms/per_item/test_groups.py live/test_watching.py::test_deletions_wait_for_a_pause \
	test_library.py::test_real_files_are_catalogued_and_get_upright_thumbnails_and_text \
	transforms/test_virtual_tables.py transforms/per_item/test_batches.py transforms/per_item/test_limits.py)

smoke-newest: SMOKE_PYTHON = $(NEWEST_PYTHON)
smoke-newest: RESOLUTION = highest
smoke-floors: SMOKE_PYTHON = $(OLDEST_PYTHON)
smoke-floors: RESOLUTION = lowest-direct
smoke-newest smoke-floors: install  ## A short suite without the pins, at each end of what pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(SMOKE_PYTHON) .venv/$@
	$(BIN)/uv pip install --quiet --python .venv/$@/bin/python --resolution $(RESOLUTION) --editable ".[av,delta,gcs,images]"
	$(BIN)/uv pip install --quiet --python .venv/$@/bin/python hypothesis pytest
	RESOLUTION=$(RESOLUTION) MOTO_PYTHON=$(abspath $(BIN)/python) .venv/$@/bin/pytest --quiet -p no:cacheprovider $(SMOKE)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-browser: install  ## Needs Chromium, on PATH or in $CHROMIUM
	$(BIN)/pytest -m browser

constraints: install  ## Pin today's newest versions
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-header --no-annotate --extra dev pyproject.toml --output-file constraints.txt
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-header --no-annotate $(addprefix --extra ,av delta gcs images ray) pyproject.toml deployments/*/requirements.txt --output-file $(IMAGE)/constraints.txt

test-long: install  ## Crash, race and property tests at full size: hours
	$(BIN)/pytest -m 'long and not cluster'

.venv/models/installed: .venv/installed examples/requirements.txt
	test -x .venv/models/bin/python || $(BIN)/uv venv --quiet --python $(BIN)/python .venv/models
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/models/bin/python --editable ".[dev,search]" --requirements examples/requirements.txt datasets webdataset
	touch $@

test-models: .venv/models/installed  ## The examples on real models, in an environment of their own: about 2 GB
	.venv/models/bin/pytest -m models

ISOLATED := media_assets_tests/compute/isolated.sh

test-cluster: .venv/ray-installed .venv/compose/installed postgresql  ## Ray and the deployments, as processes. Linux only
	$(MAKE) --jobs 3 --keep-going --output-sync=target ray-suite ray-troubles ray-losses deployment-tests
	$(ISOLATED) $(BIN)/python benchmarks/ray_scaling.py

# The parts of test-cluster, the longest first. Each has a cluster or servers of its own.
.PHONY: test-cluster ray-suite ray-troubles ray-losses deployment-tests
HISTORIES := media_assets_tests/transforms/per_item/test_histories.py
TROUBLES := media_assets_tests/transforms/per_item/test_troubled_histories.py

ray-suite:
	$(ISOLATED) $(BIN)/pytest -m cluster media_assets_tests/transforms/per_item --ignore $(HISTORIES) --ignore $(TROUBLES)

ray-troubles:
	$(ISOLATED) $(BIN)/pytest -m cluster $(TROUBLES)

ray-losses:
	$(ISOLATED) $(BIN)/pytest -m cluster media_assets_tests/compute
	$(ISOLATED) $(BIN)/pytest -m 'cluster and not long' $(HISTORIES)

deployment-tests:
	$(BIN)/pytest -m cluster media_assets_tests/deployments

.venv/ray-installed: .venv/installed
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable ".[ray]"
	touch $@

# What the Dockerfile installs. It has pins of its own, because dagster-postgres decides the version of Dagster.
.venv/compose/installed: .venv/installed $(IMAGE)/requirements.txt $(IMAGE)/constraints.txt
	test -x .venv/compose/bin/python || $(BIN)/uv venv --quiet --python $(BIN)/python .venv/compose
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/compose/bin/python --constraint $(IMAGE)/constraints.txt --requirements $(IMAGE)/requirements.txt --editable .
	touch $@

postgresql:  # without apt, put its initdb and postgres on PATH
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || \
		$$([ $$(id -u) = 0 ] || echo sudo) sh -c 'apt-get update -qq && apt-get install -y -qq --no-install-recommends postgresql'

.venv/models/peers-installed: .venv/models/installed
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/models/bin/python daft==0.7.26 litdata==0.2.78 'ray[data]'
	touch $@

benchmark: .venv/models/peers-installed  ## Every speed target, beside its peer or floor: about 65 minutes
	$(BIN)/python benchmarks/compare.py ingest --rounds 3 $(ARGS)
	$(BIN)/python benchmarks/compare.py trivial thumbs_builtin thumbs_udf $(ARGS)
	for each in live exports references decoders tables search explorer keyed; do $(BIN)/python benchmarks/$$each.py || exit; done
	$(BIN)/python benchmarks/live.py watch --files 1000000
	for each in training models; do .venv/models/bin/python benchmarks/$$each.py || exit; done
	$(BIN)/python benchmarks/scaling.py large_sets

benchmark-more: install  ## Other inputs, each interface, and costs that have no peer
	$(BIN)/python benchmarks/untuned.py $(ARGS)
	for each in interfaces increments manifest; do $(BIN)/python benchmarks/$$each.py || exit; done
	$(BIN)/python benchmarks/scaling.py nothing_to_do many_commits small_items_on_s3 requests_on_s3
