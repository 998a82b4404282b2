# make test-s3 runs the tests of push and pull against SeaweedFS; WEED names its program.
# make check-sharing MODELS=DIR sends the benchmark models through it.

.PHONY: test-s3 check-sharing

WEED ?= $(if $(PEERS),$(abspath $(PEERS))/seaweedfs/bin/weed,weed)

test-s3: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' tests/repo/remote/with_s3.sh '$(WEED)' tests/run.sh tests/repo/remote/test_remote.sh

check-sharing: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' MODELS='$(abspath $(MODELS))' \
	    tests/repo/remote/with_s3.sh '$(WEED)' tests/repo/remote/models.sh
