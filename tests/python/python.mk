# The Python package is tested as users get it: from the wheel, in a new virtual environment.
#
# make test-pip       installs it from a git URL, which compiles everything once more
# make bench-session  times what a Session adds to a call, and watches its memory

.PHONY: test-pip bench-session

WHEEL_TESTS := $(call selected,tests/python/test_wheel.sh)
test-programs: $(if $(and $(PEERS),$(WHEEL_TESTS)),wheel)

test-pip:
	@BUILD='$(abspath $(BUILD))' PEERS='$(abspath $(PEERS))' TEST_TIMEOUT=1800 \
	    tests/run.sh tests/python/from_git.sh

bench-session: wheel $(PROGRAM)
	@rm -rf $(BUILD)/bench-session
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps \
	    --target $(BUILD)/bench-session $(BUILD)/wheel/*.whl
	@PYTHONPATH=$(BUILD)/bench-session $(PYTHON) -B tests/bench/session.py $(PROGRAM)

test-full: test-pip
