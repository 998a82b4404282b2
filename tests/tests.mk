# Each tests/FOLDER/test_NAME.c is a cmocka program and each test_NAME.sh a script;
# tests/run.sh runs them. Every other C file in tests/support is linked into the programs that use
# it, and each file in tests/tools is a program of its own that tests run.

.PHONY: test test-programs test-sanitized peers

# PEERS=DIR adds the tests against real runtimes, which `make peers` installs there.
PYTHON ?= $(if $(PEERS),$(abspath $(PEERS))/python/bin/python,python3)
TORCH_PYTHON ?= $(if $(PEERS),$(abspath $(PEERS))/torch/bin/python,python3)
export ORT_DISABLE_TELEMETRY := 1

peers:
	@tests/peers/install.sh '$(or $(PEERS),$(error set PEERS to a folder outside the checkout))'

TEST_SOURCES := $(call files,tests,test_*.c)
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(TEST_SOURCES))
TEST_SCRIPTS := $(call files,tests,test_*.sh)
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TEST_SUPPORT := $(BUILD)/libsupport.a

# ONLY=WORD runs the programs and scripts that have WORD in their path. EXCEPT leaves out those that
# match one of its make patterns.
selected = $(strip $(foreach test,$(filter-out $(EXCEPT),$(1)), \
    $(if $(findstring $(or $(ONLY),/),$(test)),$(test))))

$(BUILD)/obj/tests/%.o: WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)

$(TEST_SUPPORT): $(call objects,$(call files,tests/support,*.c))
	$(call say,AR) rm -f $@; $(AR) rcs $@ $^

# A program that needs more sets TEST_LDFLAGS for itself, in its folder's .mk file.
$(TEST_PROGRAMS) $(TEST_TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o $(TEST_SUPPORT) $(LIBRARY)
	$(call say,LINK) $(LINK) $(TEST_LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

test-programs: $(call selected,$(TEST_PROGRAMS)) $(TEST_TOOLS) $(if $(call selected,$(TEST_SCRIPTS)),all)

test: test-programs
	@BUILD='$(abspath $(BUILD))' SAMPLES='$(abspath $(SAMPLES))' SANITIZE='$(SANITIZE)' \
	    PEERS='$(abspath $(PEERS))' \
	    tests/run.sh $(call selected,$(TEST_SCRIPTS) $(TEST_PROGRAMS))

test-sanitized:
	@$(MAKE) test BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g1' PEERS=

# Folders add their long sweeps as further prerequisites.
test-full: test test-sanitized
