# make wheel  builds, in $(BUILD)/wheel, a Python wheel with the libraries that it needs and their
#             licences. PYTHON needs hatchling, auditwheel and patchelf, which PEERS=DIR has.

.PHONY: wheel stripped

stripped: $(BUILD)/stripped/modelrepo $(BUILD)/stripped/libmodelrepo.so

$(BUILD)/stripped/%: $(BUILD)/%
	$(call say,STRIP) strip -o $@ $<

wheel: $(BUILD)/wheel/built

$(BUILD)/wheel/built: $(BUILD)/stripped/modelrepo $(BUILD)/stripped/libmodelrepo.so pyproject.toml \
    $(wildcard packaging/wheel_*.py) $(call files,python,*.py)
	rm -rf $(@D)
	+BUILD='$(BUILD)' $(PYTHON) -B -m hatchling build --target wheel --directory $(@D)/plain
	PATH="$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$$PATH" \
	    $(PYTHON) -m auditwheel repair --zip-compression-level 1 --wheel-dir $(@D) $(@D)/plain/*.whl
	rm -r $(@D)/plain
	$(PYTHON) packaging/wheel_licences.py $(@D)/*.whl
	@touch $@
