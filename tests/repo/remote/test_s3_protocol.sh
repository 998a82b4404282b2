#!/usr/bin/env bash
# What Amazon's S3 and the Hub ask of a client, against s3_mock.py.
source "$(dirname "$0")/../../support/lib.sh"

REMOTE=s3://models/team

mock() { "$PYTHON" "$ROOT/tests/repo/remote/s3_mock.py" "$@"; }
requests() { jq -rcs "$1" requests; }

prepare() {
    needs_peers
    modelrepo import "$EXAMPLE" --fix --record
}

test_tokens_and_prefixes_are_signed_whatever_they_hold() {
    prepare
    local remote='s3://models/c++ & co/模型?=%41'
    mock -- modelrepo push "$remote"
    expect 0 mock -- modelrepo push "$remote" --json
    json_is .objects 0
    equal "$(requests 'any(.path | contains("continuation-token=1%2B"))')" true
    mock -- modelrepo pull "$remote" --db b.db
    expect 0 modelrepo verify --db b.db
    expect 2 mock -- env AWS_SECRET_ACCESS_KEY=other modelrepo push "$remote"
    err_has SignatureDoesNotMatch
}

test_only_the_index_is_kept_from_caches() {
    prepare
    mock -- modelrepo push "$REMOTE"
    equal "$(requests 'map(select(."cache-control" == "no-cache") | .method + .path)')" \
        '["PUT/models/team/modelrepo.json"]'
}

test_the_region_is_learned_from_the_first_refusal() {
    prepare
    for how in 301 400; do
        expect 0 mock --region eu-north-1 --wrong-region $how -- modelrepo push "$REMOTE/$how"
        equal "$(requests "map(select(.status == $how)) | length")" 1
    done
}

test_a_server_cannot_send_credentials_elsewhere() {
    prepare
    # shellcheck disable=SC2016,SC2317 # expect calls it; only the inner shell knows the port
    redirected() {
        serve . ok bash -c '"$1" "$2" --wrong-region location --region "$SERVER/" -- modelrepo push "$3"' \
            - "$PYTHON" "$ROOT/tests/repo/remote/s3_mock.py" "$REMOTE"
    }
    expect 2 redirected
    err_has 'HTTP 307: TemporaryRedirect'
    expect 2 mock --region localhost/ -- modelrepo push "$REMOTE"
    err_has AWS_REGION
    equal "$(requests length)" 1
}

test_timeouts_and_throttling_are_waited_out() {
    prepare
    expect 0 mock --fail=400,RequestTimeout --fail=503,{SlowDown,SlowDown,SlowDown} -- modelrepo push "$REMOTE"
    expect 2 mock --fail 400,InvalidArgument -- modelrepo push "$REMOTE"
    equal "$(requests length)" 1
}

test_a_rate_limit_is_waited_for_unless_that_takes_too_long() {
    prepare
    expect 0 mock --fail '429,Limit,RateLimit: "api";r=7;t=9999, "resolvers";r=0;t=1' -- modelrepo push "$REMOTE"
    equal "$(requests '.[1].at - .[0].at >= 1')" true
    expect 2 mock --fail '429,Limit,RateLimit: "resolvers";r=0;t=9999' -- modelrepo push "$REMOTE"
    err_has 'asks to wait 9999 s'
}

test_a_public_bucket_need_not_allow_listing() {
    prepare
    mock -- modelrepo push "$REMOTE"
    expect 0 mock --public -- env -u AWS_ACCESS_KEY_ID modelrepo pull "$REMOTE" --db b.db
    expect 0 modelrepo verify --db b.db
    expect 2 mock -- env -u AWS_ACCESS_KEY_ID modelrepo pull "$REMOTE" --db c.db
    err_has 'set AWS_ACCESS_KEY_ID'
}

test_a_web_address_keeps_its_query() {
    prepare
    mock -- modelrepo push "$REMOTE"
    # shellcheck disable=SC2016 # only the inner shell knows the port
    expect 0 mock --public -- bash -c 'modelrepo pull "$AWS_ENDPOINT_URL/models/team/?sv=1&sig=a%2Fb/#top" --db b.db'
    out_lacks sig=
    expect 0 modelrepo verify --db b.db
    equal "$(requests 'map([(.path | sub(".*[?]"; "")), .authorization]) | unique')" '[["sv=1&sig=a%2Fb/",null]]'
    equal "$(requests '.[0] | [.path, ."cache-control"]')" '["/models/team/modelrepo.json?sv=1&sig=a%2Fb/","no-cache"]'
}

run_tests
