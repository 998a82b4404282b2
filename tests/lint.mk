# make lint: formatting and clang-tidy on all C, shellcheck on scripts and ruff on Python.

.PHONY: lint lint-format lint-scripts

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
RUFF ?= ruff

TREE := api base cli engine examples import include packaging repo sql tests verify
TIDIED = $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call files,$(TREE),*.c))

lint: lint-format lint-scripts $(TIDIED)

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(call files,$(TREE),*.[ch])

lint-scripts:
	@shellcheck .ci/run $(call files,$(TREE),*.sh)
	@$(RUFF) check --quiet . && $(RUFF) format --quiet --check .

# A folder that compiles with flags of its own sets TIDY_FLAGS for its files.
$(BUILD)/tidy/%.ok: %.c .clang-tidy $(call files,$(TREE),*.h) | $(GENERATED)
	$(call say,TIDY) $(CLANG_TIDY) --quiet $< -- $(LANGUAGE) $(INCLUDES) $(TIDY_FLAGS) >$@.log 2>&1 \
	    || { cat $@.log; exit 1; }; touch $@
