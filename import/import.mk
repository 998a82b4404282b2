# The parsers of ONNX's small messages, generated from our own description of them.

GENERATED += $(BUILD)/gen/onnx.pb-c.h
EXTRA_OBJECTS += $(BUILD)/obj/gen/onnx.pb-c.o

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: import/onnx/%.proto
	$(call say,PROTO) protoc --proto_path=$(<D) --c_out=$(@D) $<
