# make test-s3 runs the tests of push and pull against SeaweedFS; WEED names its program.
# make check-sharing MODELS=DIR sends the benchmark models through it.
# make test-remote-order has three stores work and sync in many more random orders.

.PHONY: test-s3 check-sharing test-remote-order

WEED ?= $(if $(PEERS),$(abspath $(PEERS))/seaweedfs/bin/weed,weed)

test-s3: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' tests/repo/remote/with_s3.sh '$(WEED)' tests/run.sh tests/repo/remote/test_remote.sh

check-sharing: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' MODELS='$(abspath $(MODELS))' \
	    tests/repo/remote/with_s3.sh '$(WEED)' tests/repo/remote/models.sh

test-remote-order: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' CASE=random SEEDS="$$(seq 3 32)" STEPS=80 \
	    tests/repo/remote/test_remote_order.sh

test-full: test-remote-order

# One push of an import, its fix, a case, a tag and a target.
FUZZ_SEEDS_remote = tests/data/remote/*.json tests/data/remote/*/*
