# make test-killed-export PEERS=DIR kills exports at every call that changes a file or a folder.
.PHONY: test-killed-export

test-killed-export: all
	LONG_SWEEPS=1 $(MAKE) test ONLY=test_killed_export

test-full: test-killed-export
