# make lint: the layers, formatting and clang-tidy on all C, shellcheck on scripts, ruff on all Python
# and mypy on the Python outside tests/.

.PHONY: lint lint-layers lint-headers lint-format lint-scripts

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
RUFF ?= $(PYTHON) -m ruff
MYPY ?= $(PYTHON) -m mypy

TREE := $(filter-out build $(BUILD),$(patsubst %/,%,$(wildcard */)))
TIDIED = $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call files,$(TREE),*.c))

lint: lint-layers lint-headers lint-format lint-scripts $(TIDIED)

lint-layers:
	@awk -f tests/lint/layers.awk tests/lint/layers.txt $(call files,$(TREE),*.[ch]) \
	    $(call files,tests,test_*.sh)

# All headers compile as one file, so no name has two meanings. Those of engine/kernels/simd exist
# once for each instruction set; simd.h brings in the scalar ones.
lint-headers: | $(GENERATED)
	@printf '#include "%s"\n' $(filter-out tests/% engine/kernels/simd/vector_% \
	    engine/kernels/simd/integer/ivector_%, \
	    $(call files,$(TREE),*.h)) | \
	    $(CC) $(LANGUAGE) $(INCLUDES) $(WARNINGS) -Werror -DMR_ISA=scalar -fsyntax-only -x c -

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(call files,$(TREE),*.[ch])

lint-scripts:
	@shellcheck .ci/run $(call files,$(TREE),*.sh)
	@$(RUFF) check --quiet . && $(RUFF) format --quiet --check .
	@$(MYPY) --strict --ignore-missing-imports --no-error-summary --cache-dir $(BUILD)/mypy \
	    $(call files,$(filter-out tests,$(TREE)),*.py)

# A folder that compiles with flags of its own sets TIDY_FLAGS for its files.
$(BUILD)/tidy/%.ok: %.c .clang-tidy $(call files,$(TREE),*.h) | $(GENERATED)
	$(call say,TIDY) $(CLANG_TIDY) --quiet $< -- $(LANGUAGE) $(INCLUDES) $(TIDY_FLAGS) >$@.log 2>&1 \
	    || { cat $@.log; exit 1; }; touch $@
