# make install and uninstall, with PREFIX and DESTDIR, and make deb.

.PHONY: install uninstall deb installables

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
VERSION := $(shell sed -n 's/.*define MR_VERSION "\(.*\)"/\1/p' include/modelrepo.h)

$(BUILD)/describe: $(call objects,packaging/describe.c $(filter-out cli/main.c,$(CLI_SOURCES))) \
    $(LIBRARY)
	$(call say,LINK) $(LINK) -o $@ $^ $(LIBS)

$(BUILD)/modelrepo.1: $(BUILD)/describe
	$(call say,GEN) $< man >$@

$(BUILD)/modelrepo.bash: $(BUILD)/describe
	$(call say,GEN) $< bash >$@

installables: all $(BUILD)/modelrepo.1 $(BUILD)/modelrepo.bash

to = '$(DESTDIR)$(PREFIX)/$(1)'
to_lib = '$(DESTDIR)$(LIBDIR)/$(1)'

install: installables
	install -D -m 755 $(PROGRAM) $(call to,bin/modelrepo)
	install -D -m 644 include/modelrepo.h $(call to,include/modelrepo.h)
	install -D -m 644 $(LIBRARY) $(call to_lib,libmodelrepo.a)
	install -D -m 644 $(BUILD)/libmodelrepo.so $(call to_lib,libmodelrepo.so.0)
	ln -sf libmodelrepo.so.0 $(call to_lib,libmodelrepo.so)
	install -d $(call to_lib,pkgconfig)
	printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(patsubst $(PREFIX)/%,$${prefix}/%,$(LIBDIR))' '' \
	    'Name: modelrepo' 'Description: In-place hazards in neural network models' \
	    'Version: $(VERSION)' 'Cflags: -I$${prefix}/include' 'Libs: -L$${libdir} -lmodelrepo' \
	    'Libs.private: $(LIBS) -pthread' >$(call to_lib,pkgconfig/modelrepo.pc)
	install -D -m 644 $(BUILD)/modelrepo.1 $(call to,share/man/man1/modelrepo.1)
	install -D -m 644 $(BUILD)/modelrepo.bash $(call to,share/bash-completion/completions/modelrepo)
	install -D -m 644 -t $(call to,share/doc/modelrepo) README.md LICENSE
	cp -R docs examples $(call to,share/doc/modelrepo)

uninstall:
	rm -f $(call to,bin/modelrepo) $(call to,include/modelrepo.h) \
	    $(foreach end,a so so.0,$(call to_lib,libmodelrepo.$(end))) \
	    $(call to_lib,pkgconfig/modelrepo.pc) $(call to,share/man/man1/modelrepo.1) \
	    $(call to,share/bash-completion/completions/modelrepo)
	rm -rf $(call to,share/doc/modelrepo)

deb: installables
	rm -rf $(BUILD)/deb
	$(MAKE) -s install DESTDIR='$(abspath $(BUILD))/deb/debian/modelrepo' PREFIX=/usr
	packaging/deb.sh $(BUILD) $(VERSION)
