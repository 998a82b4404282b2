# make fuzz        runs each libFuzzer target for FUZZ_SECONDS; ONLY=WORD picks some
# make fuzz-smoke  runs each for a fixed number of inputs from a fixed seed
#
# A target is one file, tests/fuzz/fuzz_NAME.c, and FUZZ_SEEDS_NAME lists the files it starts
# from. Everything is built with clang and sanitizers in $(BUILD)/fuzz, where the corpus grows and
# a failing input is saved. To try such a file: $(BUILD)/fuzz/fuzz_NAME FILE.

.PHONY: fuzz fuzz-smoke fuzz-programs

FUZZ_SECONDS ?= 600
FUZZ_SMOKE_RUNS ?= 10000
FUZZ_CC ?= clang
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_NAMES = $(notdir $(basename $(call selected,$(wildcard tests/fuzz/fuzz_*.c))))

ONNX_TESTDATA ?= /usr/share/libonnx-testdata/data
FUZZ_SEEDS_onnx = examples/*.onnx tests/data/import/*.onnx $(ONNX_TESTDATA)/*/*/model.onnx
FUZZ_SEEDS_numpy = tests/data/import/*.np[yz]
FUZZ_SEEDS_pb = tests/data/import/*.pb
FUZZ_SEEDS_target = sql/targets/*.json
FUZZ_SEEDS_plan = tests/data/plan.csv

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/input.o $(TEST_SUPPORT) \
    $(LIBRARY)
	$(call say,LINK) $(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

fuzz-programs:
	@$(MAKE) --no-print-directory BUILD=$(FUZZ_BUILD) CC='$(FUZZ_CC)' SANITIZE=address,undefined \
	    CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(addprefix $(FUZZ_BUILD)/,$(FUZZ_NAMES))

run-fuzz_%: FORCE
	@tests/fuzz/run.sh $(FUZZ_BUILD)/fuzz_$* keep '$(FUZZ_SEEDS_$*)' -max_total_time=$(FUZZ_SECONDS)

smoke-fuzz_%: FORCE
	@tests/fuzz/run.sh $(FUZZ_BUILD)/fuzz_$* fresh '$(FUZZ_SEEDS_$*)' -seed=1 -runs=$(FUZZ_SMOKE_RUNS)

# Each of its inputs is a whole pull.
smoke-fuzz_remote: FUZZ_SMOKE_RUNS = 2000

fuzz: fuzz-programs
	@$(MAKE) --keep-going $(addprefix run-,$(FUZZ_NAMES))

fuzz-smoke: fuzz-programs
	@$(MAKE) --keep-going $(addprefix smoke-,$(FUZZ_NAMES))
