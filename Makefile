# make            build/modelrepo and build/libmodelrepo.{a,so}
# make deps       install what is missing to build and test
# make demo       run the main job on the example
# make test       unit and end-to-end tests; SAMPLES=DIR adds those on sample models, and PEERS=DIR
#                 those against real runtimes, which make peers PEERS=DIR installs
# make test-full  those, and the long sweeps
# make install    under PREFIX (/usr/local) and DESTDIR; make deb builds a package instead
# make lint       the layers, formatting, clang-tidy, shellcheck, ruff and mypy
#
# BUILD=DIR builds elsewhere, SANITIZE=address,undefined adds sanitizers, WERROR=1 makes warnings
# errors. Sources are found by folder; a folder with rules of its own keeps them in a .mk file.

MAKEFLAGS += --no-builtin-rules --no-print-directory

# The rules below ask the compiler questions, so "make deps GOAL" reads them only afterwards.
ifneq ($(filter deps,$(MAKECMDGOALS)),)

LATER_GOALS := $(filter-out deps,$(MAKECMDGOALS))
.PHONY: deps $(LATER_GOALS)
deps:
	@packaging/deps.sh
	$(if $(LATER_GOALS),@$(MAKE) $(LATER_GOALS))
$(LATER_GOALS): deps
	@:

else

BUILD ?= build
CFLAGS ?= -O2 -g
PACKAGES := sqlite3 libprotobuf-c libcurl jansson libcrypto zlib sleef

# Use every core, unless the caller chose or the goals would get in each other's way.
ifeq ($(findstring -j,$(shell echo "$$MAKEFLAGS"))$(filter clean,$(MAKECMDGOALS)),)
MAKEFLAGS += -j$(shell nproc)
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean demo test-full FORCE

files = $(sort $(shell find $(1) -name '$(2)'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
    $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
    -fno-omit-frame-pointer)
# Contraction into FMA would make results depend on the compiler and the instruction set.
LANGUAGE := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -ffp-contract=off -fno-math-errno
INCLUDES := -I. -Iinclude -I$(BUILD)
COMPILE = $(CC) $(LANGUAGE) $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) -fPIC \
    -fvisibility=hidden -pthread $(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) -pthread $(CFLAGS) -Wl,--as-needed $(LDFLAGS)
LIBS = $(shell pkg-config --libs $(PACKAGES)) -lm

# V=1 shows whole commands.
say = $(if $(V),,@printf '  %-6s %s\n' '$(1)' '$@';) mkdir -p $(@D);

# Rewrites $@ from standard input only if it differs, so that nothing is rebuilt needlessly.
update = cat >$@.new; if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

LIB_SOURCES := $(call files,base engine import repo verify api,*.c)
CLI_SOURCES := $(call files,cli,*.c)
SQL_FILES := $(call files,sql,*.sql) $(call files,sql,*.json) $(call files,verify,*.py)

# The .mk files may add to these, and take from LIB_SOURCES what they compile themselves.
GENERATED := $(BUILD)/gen/sql.h $(BUILD)/gen/op_families.inc $(BUILD)/gen/commands.inc
EXTRA_OBJECTS := $(BUILD)/obj/gen/sql.o
include $(wildcard engine/*.mk import/*.mk)

LIB_OBJECTS := $(call objects,$(LIB_SOURCES)) $(EXTRA_OBJECTS)
LIBRARY := $(BUILD)/libmodelrepo.a
PROGRAM := $(BUILD)/modelrepo

all: $(PROGRAM) $(LIBRARY) $(BUILD)/libmodelrepo.so

$(PROGRAM): $(call objects,$(CLI_SOURCES)) $(LIBRARY)
	$(call say,LINK) $(LINK) -o $@ $^ $(LIBS)

$(LIBRARY): $(LIB_OBJECTS)
	$(call say,AR) rm -f $@; $(AR) rcs $@ $^

$(BUILD)/libmodelrepo.so: $(LIB_OBJECTS)
	$(call say,LINK) $(LINK) -shared -Wl,-soname,libmodelrepo.so.0 -o $@ $^ $(LIBS); \
	    ln -sf libmodelrepo.so $@.0

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	$(call say,CC) $(COMPILE) -c -o $@ $<

$(BUILD)/obj/gen/%.o: $(BUILD)/gen/%.c | $(GENERATED)
	$(call say,CC) $(COMPILE) -c -o $@ $<

$(BUILD)/gen/sql.list: FORCE
	@mkdir -p $(@D); printf '%s\n' $(SQL_FILES) | { $(update); }

$(BUILD)/gen/sql.h: sql/embed.sh $(BUILD)/gen/sql.list
	$(call say,GEN) sql/embed.sh header $(SQL_FILES) >$@

$(BUILD)/gen/sql.c: sql/embed.sh $(BUILD)/gen/sql.list $(SQL_FILES)
	$(call say,GEN) sql/embed.sh source $(SQL_FILES) >$@

names_in = $(sort $(basename $(notdir $(wildcard $(1)/*.c))))

$(BUILD)/gen/op_families.inc: FORCE
	@mkdir -p $(@D); sed -n 's/^const mr_op mr_ops_\(.*\)\[\] = {$$/FAMILY(\1)/p' \
	    $(call files,engine/ops,*.c) | { $(update); }

$(BUILD)/gen/commands.inc: FORCE
	@mkdir -p $(@D); for n in $(call names_in,cli/commands); do echo "COMMAND($$n)"; done | { $(update); }

demo: all
	@examples/demo.sh $(BUILD)

clean:
	rm -rf $(BUILD)

include tests/tests.mk
include $(call files,$(wildcard tests/*/) packaging,*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

endif
