# make bench-import MODEL=FILE.onnx times the import of a large model. It needs GNU time, openssl,
# onnx in $(PYTHON), and room in $TMPDIR for twenty times the model.
.PHONY: bench-import

bench-import: $(PROGRAM)
	@$(PYTHON) -B tests/bench/import_speed.py $< '$(MODEL)'
