#!/usr/bin/env bash
# Sends the benchmark models in $MODELS through S3 into an empty store. Run it with with_s3.sh.
source "$(dirname "$0")/../../support/lib.sh"

test_the_models_arrive_and_only_changes_follow() {
    local remote=s3://$S3_TEST_BUCKET/benchmark file name
    local digests='SELECT model, version, digest FROM versions ORDER BY 1, 2'
    for file in "$MODELS"/*.legacy.onnx; do
        name=$(basename "$file" .legacy.onnx)
        modelrepo import "$file" --name "$name" --target none
        modelrepo record "$name" --inputs "$MODELS/$name.npz"
    done
    expect 0 modelrepo push "$remote" --json
    json_is '[.versions, .cases]' '[14,14]'
    echo "first push: $(jq .bytes "$OUT") bytes" >&3
    modelrepo --db pulled.db pull "$remote"
    sql_is "$digests" "$(sqlite3 pulled.db "$digests")"
    expect 0 modelrepo --db pulled.db verify --exact --json
    json_is .passed 14

    expect 0 modelrepo push "$remote" --json
    json_is .bytes 0

    scale_weight "$MODELS/resnet50.legacy.onnx" changed.onnx 1.01
    modelrepo import changed.onnx --name resnet50 --target none
    local tensor_bytes
    tensor_bytes=$(sqlite3 models.db "SELECT sum(size) FROM content WHERE id IN (
        SELECT content_id FROM tensor GROUP BY 1 HAVING min(version_id) = (SELECT max(id) FROM version))")
    expect 0 modelrepo push "$remote" --json
    echo "after changing a tensor of $tensor_bytes bytes: $(jq .bytes "$OUT") bytes" >&3
    json_is ".bytes - $tensor_bytes | . >= 0 and . < 200000" true
}

run_tests 3>&1
