# make conformance runs ONNX's node tests: those of ONNX 1.12 in $(ONNX_TESTDATA), and those of
# the onnx 1.21 package, which newest_tests.sh finds through $(PYTHON) or fetches.

.PHONY: conformance

PYTHON ?= python3
ONNX_TESTDATA ?= /usr/share/libonnx-testdata/data
export ONNX_TESTDATA

CONFORMANCE := $(BUILD)/tests/conformance/conformance

$(CONFORMANCE): $(BUILD)/obj/tests/conformance/conformance.o $(LIBRARY)
	$(call say,LINK) $(LINK) -o $@ $^ $(LIBS)

test-programs: $(if $(call selected,$(wildcard tests/conformance/test_*.sh)),$(CONFORMANCE))

# The floors are the figures in docs/operators.md.
conformance: $(CONFORMANCE)
	@$< '$(ONNX_TESTDATA)/node' 897 tests/conformance/faulty-1.12.txt
	@tests=$$(tests/conformance/newest_tests.sh '$(PYTHON)') && \
	    $< "$$tests" 1616 tests/conformance/faulty-1.21.txt

test-full: conformance
