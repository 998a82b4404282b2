# make generated-sweep holds every pattern and thousands of random graphs to ONNX's checker and to
# ONNX Runtime, where make test takes a few.

.PHONY: generated-sweep

generated-sweep: $(TEST_TOOLS)
	BUILD='$(abspath $(BUILD))' PEERS='$(PEERS)' GRAPHS=5000 STEP=1 tests/verify/graphs/test_generated.sh

test-full: generated-sweep
