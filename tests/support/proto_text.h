/* Protobuf written by field number, for files that no ordinary writer would make:
 *
 *     1:8  2:'text'  3:f1.5  4{ 1:-1 }  5{ <00ff> }
 *
 * is a varint, a string, a float, a message, and a field with bytes in hex. The macros spell
 * ONNX's messages, and do not use the numbers of the code under test. */
#ifndef MR_TESTS_PROTO_TEXT_H
#define MR_TESTS_PROTO_TEXT_H

#include "import/model.h"
#include "tests/support/support.h"

#define OPSET(domain, version) " 8{1:'" domain "' 2:" #version "}"
#define MODEL_IR(version, graph) " 1:" #version " 7{" graph "}" OPSET("", 18)
#define MODEL(graph) MODEL_IR(8, graph)
#define FLOATS(dims) " 2{1{1:1 2{" dims "}}}"
#define DIM(size) " 1{1:" #size "}"
#define INPUT_AS(name, type) " 11{1:'" name "'" type "}"
#define INPUT(name) INPUT_AS(name, FLOATS(DIM(2)))
#define OUTPUT(name) " 12{1:'" name "'}"
#define WEIGHT(name, fields) " 5{8:'" name "'" fields "}"
#define TWO_FLOATS " 1:2 2:1 9{<0000803f 00000040>}"
#define ENTRY(key, value) " 13{1:'" key "' 2:'" value "'}"
#define EXTERNAL(location) " 14:1" ENTRY("location", location)
#define IN(name) " 1:'" name "'"
#define OUT(name) " 2:'" name "'"
#define NAMED(name) " 3:'" name "'"
#define DOMAIN(name) " 7:'" name "'"
#define NODE(op, fields) " 1{4:'" op "'" fields "}"
#define UNARY(op, in, out) NODE(op, IN(in) OUT(out))
#define ATTR(name, type, value) " 5{1:'" name "' 20:" #type " " value "}"
#define BODY(name, graph) ATTR(name, 5, "6{" graph "}")

void proto_from_text(mr_text *out, const char *text);

/* Writes the bytes to test_path(name) and gives that path. */
const char *proto_file(const char *name, const char *text);

/* The model last read, with the notices that it drew. It holds until the next is read. */
extern mr_graph *read_graph;
extern mr_source read_source;
extern mr_text read_notices;
extern const mr_observer read_observer;

mr_status read_model_file(const char *path);

/* Writes the text to test_path("model.onnx") and reads that. */
mr_status read_model_text(const char *text);

/* The tensor of that name in the model last read, which must have one. */
const mr_tensor *read_tensor(const char *name);

/* Its weight must be these bytes. */
void assert_weight(const char *name, const void *bytes, size_t size);

/* The operators of the model last read, in order and separated by spaces. */
const char *read_ops(void);

/* The bytes of a file, in a buffer that holds until the next call. */
const mr_text *file_bytes(const char *path);

#endif
