# A GitHub Actions workflow that verifies a remote's cases in four shards.
# It passes actionlint, but has not been run.
on: push
permissions:
  contents: read
jobs:
  verify:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      # The package is from "make deb", on the same release of Ubuntu.
      - run: sudo apt-get update && sudo apt-get install -y ./tools/modelrepo_*.deb
      - run: modelrepo pull s3://team/models
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          AWS_REGION: eu-west-1
      - run: modelrepo verify --shard ${{ matrix.shard }}/${{ strategy.job-total }} --junit results.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.shard }}
          path: results.xml
