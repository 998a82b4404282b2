/* Prints docs/operators.md, read from standard input, with its last section made afresh from the
 * operators' descriptors. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/op/op.h"

static const char heading[] = "## The operators\n";

static const char *kind_of(const mr_op *op)
{
    if (op->flags & MR_OP_ELEMENTWISE)
        return "element-wise";
    if (op->flags & MR_OP_RESHAPES)
        return "reshapes";
    if (!mr_op_reads_data(op, 0))
        return "shape only";
    return op->view ? "view" : "other";
}

static mr_dtypes types_of(const mr_op *op)
{
    return op->dtypes & (MR_MOVABLE | MR_PACKED);
}

/* Operators that are equal in this share a row. The refused ones come last. */
static int compare_rows(const mr_op *a, const mr_op *b)
{
    if (!a->run || !b->run)
        return a->run ? -1 : b->run ? 1 : strcmp(a->detail, b->detail);
    const int order = strcmp(kind_of(a), kind_of(b));
    return order != 0 ? order : (types_of(a) < types_of(b)) - (types_of(a) > types_of(b));
}

static int compare_ops(const void *left, const void *right)
{
    const mr_op *a = *(const mr_op *const *)left;
    const mr_op *b = *(const mr_op *const *)right;
    const int order = compare_rows(a, b);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static bool is_newest(const mr_op *op)
{
    for (size_t i = 0; mr_op_at(i); i++) {
        const mr_op *other = mr_op_at(i);
        if (!other->domain && other->since > op->since && strcmp(other->name, op->name) == 0)
            return false;
    }
    return true;
}

static void print_types(mr_dtypes dtypes)
{
    static const struct {
        const char *name;
        mr_dtypes members;
    } groups[] = {
        {"all", MR_MOVABLE | MR_PACKED}, {"unpacked", MR_MOVABLE},  {"numbers", MR_NUMBERS},
        {"floats", MR_FLOATS},           {"integers", MR_INTEGERS}, {"signed", MR_SIGNED},
        {"unsigned", MR_UNSIGNED},       {"float8", MR_FLOAT8S},    {"packed", MR_PACKED},
    };
    const char *comma = "";
    for (size_t i = 0; i < MR_COUNT(groups) + MR_DTYPE_COUNT; i++) {
        const bool group = i < MR_COUNT(groups);
        const mr_dtypes members = group ? groups[i].members : MR_ONLY(i - MR_COUNT(groups));
        if ((dtypes & members) != members)
            continue;
        printf("%s%s", comma,
               group ? groups[i].name : mr_dtype_name((mr_dtype)(i - MR_COUNT(groups))));
        dtypes &= ~members;
        comma = ", ";
    }
}

static void begin_row(const mr_op *op)
{
    if (op->run) {
        printf("| %s | ", kind_of(op));
        print_types(types_of(op));
    } else {
        printf("| refused: %s |", (const char *)op->detail);
    }
    printf(" | ");
}

int main(void)
{
    char line[1024];
    while (fgets(line, sizeof line, stdin) && strcmp(line, heading) != 0)
        printf("%s", line);
    printf("%s\n| Kind | Types of the first operand | Operators |\n|---|---|---|\n", heading);

    const mr_op *ops[512];
    size_t count = 0;
    for (size_t i = 0; mr_op_at(i) && count < MR_COUNT(ops); i++) {
        if (!mr_op_at(i)->domain && is_newest(mr_op_at(i)))
            ops[count++] = mr_op_at(i);
    }
    qsort((void *)ops, count, sizeof(const mr_op *), compare_ops);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_rows(ops[i - 1], ops[i]) != 0)
            begin_row(ops[i]);
        const bool last = i + 1 == count || compare_rows(ops[i], ops[i + 1]) != 0;
        printf("%s%s", ops[i]->name, last ? " |\n" : ", ");
    }
    return count == MR_COUNT(ops);
}
