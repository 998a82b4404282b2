# make conformance runs the node tests of the onnx package in $(PYTHON), and lists those that do not
# pass by their reasons.

.PHONY: conformance operator-table

ONNX_TESTDATA ?= /usr/share/libonnx-testdata/data
export ONNX_TESTDATA

CONFORMANCE := $(BUILD)/tests/engine/ops/onnx/conformance

$(CONFORMANCE): $(BUILD)/obj/tests/engine/ops/onnx/conformance.o $(LIBRARY)
	$(call say,LINK) $(LINK) -o $@ $^ $(LIBS)

test-programs: $(if $(call selected,$(wildcard tests/engine/ops/onnx/test_*.sh)),\
    $(CONFORMANCE) $(BUILD)/tests/engine/ops/onnx/test_mutated_nodes)

conformance: $(CONFORMANCE)
	rm -rf $(BUILD)/node
	$(PYTHON) -B tests/engine/ops/onnx/write_node_tests.py $(BUILD)/node
	@tests/engine/ops/onnx/suite.sh $< $(BUILD)/node

operator-table: $(BUILD)/tests/tools/operator_table
	$< <docs/operators.md >$(BUILD)/operators.md && mv $(BUILD)/operators.md docs/operators.md
