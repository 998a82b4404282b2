/* Prints docs/operators.md, read from standard input, with its last section made afresh from the
 * operators' descriptors. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/op/op.h"

static const char heading[] = "## The operators\n";

static int compare_ops(const void *left, const void *right)
{
    const mr_op *a = *(const mr_op *const *)left;
    const mr_op *b = *(const mr_op *const *)right;
    const int order = strcmp(a->name, b->name);
    return order != 0 ? order : a->since - b->since;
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
    dtypes &= MR_MOVABLE | MR_PACKED;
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

static void print_row(const mr_op *op)
{
    printf("| %s | %d | ", op->name, op->since);
    if (!op->run) {
        printf("| | Refused: %s |\n", (const char *)op->detail);
        return;
    }
    print_types(op->dtypes);
    printf(" |");
    for (const char *attr = op->attrs; attr && *attr; attr += strspn(attr, " ")) {
        printf(" %.*s", (int)strcspn(attr, ":"), attr);
        attr += strcspn(attr, " ");
    }
    const char *kind = op->view ? " view" : "";
    if (op->flags & MR_OP_ELEMENTWISE)
        kind = " element-wise";
    else if (op->flags & MR_OP_RESHAPES)
        kind = " reshapes";
    else if (!mr_op_reads_data(op, 0))
        kind = " shape only";
    printf(" |%s%s |\n", kind, op->flags & MR_OP_BROADCASTS ? ", broadcasts" : "");
}

int main(void)
{
    char line[1024];
    while (fgets(line, sizeof line, stdin) && strcmp(line, heading) != 0)
        printf("%s", line);
    printf("%s\n| Operator | From opset | Types of the first operand | Attributes | Kind |\n"
           "|---|---|---|---|---|\n",
           heading);

    const mr_op *ops[512];
    size_t count = 0;
    for (size_t i = 0; mr_op_at(i) && count < MR_COUNT(ops); i++) {
        if (!mr_op_at(i)->domain)
            ops[count++] = mr_op_at(i);
    }
    qsort((void *)ops, count, sizeof(const mr_op *), compare_ops);
    for (size_t i = 0; i < count; i++)
        print_row(ops[i]);
    return count == MR_COUNT(ops);
}
