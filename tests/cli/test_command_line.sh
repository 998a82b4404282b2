#!/usr/bin/env bash
# The conventions that every command keeps, and import and show.
# shellcheck disable=SC2016 # nothing in single quotes is meant to be expanded here
source "$(dirname "$0")/../support/lib.sh"

test_every_command_has_help_with_an_example() {
    local commands command
    commands=$(modelrepo --help | sed -nE 's/^  ([a-z]+)  .*/\1/p')
    [[ $commands == *import*export* ]] || fail "the overview lists: $commands"
    for command in $commands; do
        expect 0 modelrepo "$command" --help
        out_has 'Example:'
        out_has "  modelrepo $command"
        out_has '--json'
    done
}

test_bad_command_lines_exit_with_2_and_name_the_word() {
    expect 2 modelrepo
    expect 2 modelrepo improt
    err_has "did you mean 'import'"
    expect 2 modelrepo import --fxi "$EXAMPLE"
    err_has "did you mean --fix"
    expect 2 modelrepo import
    err_has 'SOURCE'
    expect 2 modelrepo import "$EXAMPLE" --name
    err_has '--name needs a value'
    expect 2 modelrepo import "$EXAMPLE" --dim batch=-1
    err_has 'batch=-1'
    [[ ! -e models.db ]] || fail 'a store was made'
}

test_the_store_is_the_option_then_the_variable_then_the_default() {
    MODELREPO_DB=variable.db expect 0 modelrepo --db option.db import "$EXAMPLE"
    MODELREPO_DB=variable.db expect 0 modelrepo import "$EXAMPLE"
    equal "$(echo ./*.db)" './option.db ./variable.db'
    expect 2 modelrepo list
    err_has models.db
    expect 0 modelrepo list --db=option.db
}

test_a_failure_under_json_is_still_one_object() {
    expect 2 modelrepo show missing.onnx --json
    json_is '.error | contains("missing.onnx")' true
}

test_a_full_stdout_is_a_failure() {
    expect 2 sh -c 'modelrepo show "$1" >/dev/full' _ "$EXAMPLE"
    err_has 'standard output'
}

test_names_come_from_the_stem_or_the_folder() {
    mkdir 'my net' other
    cp "$EXAMPLE" 'my net/MODEL.ONNX'
    cp "$EXAMPLE" other/test.onnx
    cp "$EXAMPLE" "it's 模型.v2.onnx"
    expect 0 modelrepo import 'my net/MODEL.ONNX' "it's 模型.v2.onnx"
    (cd other && modelrepo --db ../models.db import test.onnx)
    sql_is "SELECT group_concat(model, '|') FROM (SELECT model FROM versions ORDER BY 1)" \
        "it's 模型.v2|my net|other"
}

test_importing_again_adds_nothing_but_fix_and_record_still_act() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo import "$EXAMPLE" --fix --record
    expect 0 modelrepo import "$EXAMPLE" --fix --record --json
    json_is '.imports[0] | [.added, .version, .hazards]' '[false,2,0]'
    sql_is 'SELECT count(*) FROM versions' 2
    sql_is 'SELECT count(*) FROM cases' 1
    expect 0 modelrepo import "$EXAMPLE" --target none
    sql_is 'SELECT version, target FROM versions WHERE latest' '3|none'
}

test_a_bad_source_does_not_stop_the_others() {
    echo '<!DOCTYPE html><html>' >page.onnx
    expect 2 modelrepo import page.onnx "$EXAMPLE" gone.onnx
    err_has page.onnx
    err_has gone.onnx
    sql_is 'SELECT model FROM versions' two_branch
}

test_a_bad_data_set_undoes_its_whole_import() {
    modelrepo import "$EXAMPLE"
    cp models.db before.db
    mkdir -p folder/test_data_set_0
    cp "$EXAMPLE" folder/model.onnx
    echo rubbish >folder/test_data_set_0/input_0.pb
    expect 2 modelrepo import folder
    err_has input_0.pb
    cmp models.db before.db
}

test_a_data_set_of_strings_is_left_out_with_a_notice() {
    local folder=/usr/share/libonnx-testdata/data/node/test_cast_FLOAT_to_STRING
    [[ -d $folder ]] || skip
    expect 0 modelrepo import "$folder"
    err_has 'left out'
    sql_is 'SELECT count(*) FROM versions' 1
}

test_an_import_stands_when_the_engine_will_not_record_it() {
    expect 1 modelrepo import "$EXAMPLE" --record
    err_has 'not recorded'
    err_has 'Add --fix'
    err_lacks --unverified
    mkmodel odd.onnx 'input x: float32[4]; y = com.example.Odd(x); declare y: float32[4]; return y'
    expect 2 modelrepo import odd.onnx --record
    err_has Odd
    sql_is 'SELECT count(*) FROM versions' 2
}

test_show_takes_a_file_and_says_what_the_engine_lacks() {
    mkmodel m.onnx 'input x: float32[batch,4]; t = Relu(x); y = com.example.Odd(t);
        declare y: float32[batch,4]; return y'
    expect 0 modelrepo show m.onnx --json
    json_is '.inputs[0].shape' '["batch",4]'
    json_is '.lacks | length' 1
    expect 0 modelrepo show m.onnx --dim batch=3
    out_has 'x  float32[3,4]'
    out_has com.example.Odd
    [[ ! -e models.db ]] || fail 'a store was made'
}

test_names_cannot_steer_the_terminal() {
    mkmodel m.onnx "input \"x"$'\e[2J\n'"forged\": float32[4]; y = Shape(\"x"$'\e[2J\n'"forged\"); return y"
    expect 0 modelrepo show m.onnx
    out_has 'x\x1b[2J\x0aforged'
    expect 0 modelrepo show m.onnx --json
    out_lacks $'\e'
}

test_export_will_not_replace_the_store() {
    modelrepo import "$EXAMPLE"
    expect 2 modelrepo export two_branch -o ./models.db
    expect 0 modelrepo export two_branch -o same.onnx
    cmp same.onnx "$EXAMPLE"
}

test_export_into_a_pipe_gives_only_the_model() {
    modelrepo import "$EXAMPLE"
    modelrepo export two_branch -o /dev/stdout | cmp - "$EXAMPLE"
}

test_the_demo_runs() {
    expect 0 "$ROOT/examples/demo.sh" "$BUILD"
    out_has '1 passed, 0 failed'
}

run_tests
