/* Declared types. ONNX nests them without end; we model a tensor, perhaps in a sequence, perhaps
 * optional, and call anything else opaque without descending into it. */
#include <string.h>

#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"
#include "import/onnx/tensor.h"

/* Exporters write these for a size that they do not know. As symbols they would claim that all
 * such sizes are equal. */
static bool means_unknown(const char *symbol)
{
    static const char *const placeholders[] = {"", "?", "*", "-1", "None"};
    for (size_t i = 0; i < MR_COUNT(placeholders); i++)
        if (strcmp(symbol, placeholders[i]) == 0)
            return true;
    return false;
}

static mr_status read_dimension(int64_t *out, bool *negative, mr_proto *proto, mr_graph *graph,
                                mr_span message)
{
    MrOnnx__Dimension *dimension = NULL;
    MR_TRY(mr_proto_unpack(&dimension, proto, &mr_onnx__dimension__descriptor, message));
    *out = MR_UNKNOWN;
    if (dimension->has_size) {
        if (dimension->size < 0)
            *negative = true;
        else
            *out = dimension->size;
        return MR_OK;
    }
    const char *symbol = mr_proto_name(&proto->unpacked, dimension->symbol);
    if (symbol && means_unknown(symbol))
        return MR_OK;
    if (symbol)
        *out = mr_graph_symbol(graph, symbol);
    return *out == MR_UNKNOWN ? mr_no_memory(proto->err) : MR_OK;
}

static mr_status read_tensor_type(mr_array *out, bool *negative, mr_proto *proto, mr_graph *graph,
                                  mr_span message)
{
    MrOnnx__TensorType *type = NULL;
    MR_TRY(mr_proto_unpack(&type, proto, &mr_onnx__tensor_type__descriptor, message));
    if (type->dtype > 0 && type->dtype < MR_DTYPE_COUNT)
        out->dtype = (mr_dtype)type->dtype;

    mr_span dims;
    MR_TRY(mr_proto_find(&dims, proto, message, TYPE_SHAPE));
    if (dims.offset == 0)
        return MR_OK;
    mr_shape *shape = &out->shape;
    mr_wire wire = mr_wire_start(proto, dims);
    for (shape->rank = 0; mr_wire_seek(&wire, SHAPE_DIMENSION); shape->rank++) {
        if (shape->rank == MR_MAX_RANK)
            return mr_fail(proto->err, MR_LIMIT, "its rank is past the limit of %d", MR_MAX_RANK);
        MR_TRY(read_dimension(&shape->dims[shape->rank], negative, proto, graph, wire.body));
    }
    return wire.status;
}

/* Which of its alternatives a type is, or 0 for none. */
static mr_status read_choice(uint32_t *choice, mr_span *body, mr_proto *proto, mr_span message)
{
    *choice = 0;
    mr_wire wire = mr_wire_start(proto, message);
    while (mr_wire_next(&wire)) {
        const uint32_t n = wire.number;
        if (n != TYPE_TENSOR && n != TYPE_SEQUENCE && n != TYPE_OPTIONAL && n != TYPE_MAP &&
            n != TYPE_OPAQUE && n != TYPE_SPARSE)
            continue;
        if (*choice != 0)
            return mr_fail(proto->err, MR_INVALID, "it has two types at once");
        *choice = n;
        *body = wire.body;
    }
    return wire.status;
}

static mr_status enter_element(uint32_t *choice, mr_span *body, mr_proto *proto)
{
    mr_span element;
    MR_TRY(mr_proto_find(&element, proto, *body, TYPE_ELEMENT));
    return read_choice(choice, body, proto, element);
}

mr_status mr_onnx_read_type(mr_array *out, bool *negative, mr_proto *proto, mr_graph *graph,
                            mr_span message)
{
    *out = mr_array_unknown();
    uint32_t choice = 0;
    mr_span body = {0, 0};
    MR_TRY(read_choice(&choice, &body, proto, message));
    if (choice == TYPE_OPTIONAL) {
        out->optional = true;
        MR_TRY(enter_element(&choice, &body, proto));
    }
    if (choice == TYPE_SEQUENCE) {
        out->kind = MR_SEQUENCE;
        out->item_count = MR_UNKNOWN;
        MR_TRY(enter_element(&choice, &body, proto));
    }
    if (choice == TYPE_TENSOR)
        return read_tensor_type(out, negative, proto, graph, body);
    if (choice != 0)
        out->kind = MR_OPAQUE;
    return MR_OK;
}
