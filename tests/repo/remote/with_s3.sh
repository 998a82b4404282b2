#!/usr/bin/env bash
# Runs a command beside a SeaweedFS S3 server on loopback, with the AWS_* variables set for it and
# an empty bucket named in S3_TEST_BUCKET. usage: with_s3.sh WEED COMMAND...
set -euo pipefail

weed=$1
shift
data=$(mktemp -d)
port=${S3_TEST_PORT:-18330} # this and the next three, and each of those plus 10000
export AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=secret-$RANDOM-$RANDOM AWS_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:$port S3_TEST_BUCKET=models no_proxy=127.0.0.1
unset AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3

jq -n '{identities: [{name: "tester", actions: ["Admin", "Read", "List", "Write"],
    credentials: [{accessKey: env.AWS_ACCESS_KEY_ID, secretKey: env.AWS_SECRET_ACCESS_KEY}]}]}' >"$data/s3.json"
(cd "$data" && exec "$weed" server -dir="$data" -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 \
    -s3.config=s3.json -s3.port="$port" -master.port=$((port + 1)) -volume.port=$((port + 2)) \
    -filer.port=$((port + 3)) -master.volumeSizeLimitMB=512 -volume.max=100 -s3.port.iceberg=0) >"$data/log" 2>&1 &
server=$!
trap 'kill -KILL $server; wait $server 2>/dev/null || true; rm -rf "$data"' EXIT

has_bucket() {
    echo "s3.bucket.create -name $S3_TEST_BUCKET" |
        timeout 20 "$weed" shell -master=127.0.0.1:$((port + 1)) 2>&1 | grep -qiE 'created|already'
}
for ((tries = 0; ; tries++)); do
    if (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null && has_bucket; then break; fi
    if ((tries == 120)); then
        tail -n 20 "$data/log" >&2
        exit 1
    fi
    sleep 0.5
done
"$@"
