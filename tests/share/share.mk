# make test-s3 runs the tests of push and pull against SeaweedFS; WEED names its program.

.PHONY: test-s3

WEED ?= weed

test-s3: all $(TEST_TOOLS)
	@BUILD='$(abspath $(BUILD))' tests/share/with_s3.sh '$(WEED)' tests/run.sh tests/share/test_share.sh
