# make conformance runs ONNX's node tests: those of ONNX 1.12 in $(ONNX_TESTDATA), and those of
# the onnx 1.21 package, which newest_tests.sh finds through $(PYTHON) or fetches.

.PHONY: conformance operator-table

ONNX_TESTDATA ?= /usr/share/libonnx-testdata/data
export ONNX_TESTDATA

CONFORMANCE := $(BUILD)/tests/engine/ops/onnx/conformance

$(CONFORMANCE): $(BUILD)/obj/tests/engine/ops/onnx/conformance.o $(LIBRARY)
	$(call say,LINK) $(LINK) -o $@ $^ $(LIBS)

test-programs: $(if $(call selected,$(wildcard tests/engine/ops/onnx/test_*.sh)),$(CONFORMANCE))

conformance: $(CONFORMANCE)
	@tests/engine/ops/onnx/suite.sh $< 1.12 '$(ONNX_TESTDATA)/node'
	@tests=$$(tests/engine/ops/onnx/newest_tests.sh '$(PYTHON)') && \
	    tests/engine/ops/onnx/suite.sh $< 1.21 "$$tests"

test-full: conformance

operator-table: $(BUILD)/tests/tools/operator_table
	$< <docs/operators.md >$(BUILD)/operators.md && mv $(BUILD)/operators.md docs/operators.md
