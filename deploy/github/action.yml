name: Wheelfarm
description: Builds a wheel with CUDA code, with a cache. See docs/ci.md.

inputs:
  what:
    description: A project folder, a recipe, or anything else that `farmctl submit` takes
    default: .
  flags:
    description: For `farmctl submit`, with quotes as in a shell; nothing in them is expanded
    default: ""
  out:
    description: The folder for the wheels
    default: dist
  token:
    description: A farm's token. Without one, the build runs here
    default: ""
  s3:
    description: s3://BUCKET/PREFIX, used if the job has AWS keys. Else GitHub's cache is used
    default: ""
  cache-key:
    description: Tells the caches of a matrix's jobs apart
    default: default

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/../.."
        hash=$(find /etc/os-release . -path ./.git -prune -o -path ./build -prune -o -xtype f -print0 |
          sort -z | xargs -0 sha256sum | sha256sum)
        echo "hash=${hash%% *}" >>"$GITHUB_OUTPUT"
    - id: programs
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/wheelfarm
        key: wheelfarm-programs-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: steps.programs.outputs.cache-hit != 'true'
      shell: bash
      run: |
        [ -e "$RUNNER_TEMP/wheelfarm" ] || "$GITHUB_ACTION_PATH/../../dev" bundle "$RUNNER_TEMP/wheelfarm"
    - if: steps.programs.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/wheelfarm
        key: ${{ steps.programs.outputs.cache-primary-key }}
    - shell: bash
      run: |
        command -v uv >/dev/null || pipx install uv
        if grep -qs 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
          sudo "$RUNNER_TEMP/wheelfarm/share/wheelfarm/allow-sandbox"
        fi
        echo "$RUNNER_TEMP/wheelfarm/bin" >>"$GITHUB_PATH"
    - id: cache
      if: inputs.token == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/wheelfarm-ci/cache
        key: wheelfarm-${{ runner.arch }}-${{ inputs.cache-key }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: wheelfarm-${{ runner.arch }}-${{ inputs.cache-key }}-
    - shell: bash
      env:
        FARM_CI_WHAT: ${{ inputs.what }}
        FARM_CI_FLAGS: ${{ inputs.flags }}
        FARM_CI_OUT: ${{ inputs.out }}
        FARM_CI_STATE: ${{ runner.temp }}/wheelfarm-ci
        FARM_TOKEN: ${{ inputs.token }}
        FARM_S3: ${{ inputs.s3 }}
      run: exec "$RUNNER_TEMP/wheelfarm/share/wheelfarm/ci-build"
    - id: finish
      if: always()
      shell: bash
      env:
        FARM_CI_STATE: ${{ runner.temp }}/wheelfarm-ci
        FARM_TOKEN: ${{ inputs.token }}
        FARM_S3: ${{ inputs.s3 }}
      run: |
        [ ! -e "$FARM_CI_STATE" ] || "$RUNNER_TEMP/wheelfarm/share/wheelfarm/ci-build" finish
        [ ! -e "$FARM_CI_STATE/cache/cache.tar.zst" ] || echo saved=true >>"$GITHUB_OUTPUT"
    - if: always() && inputs.token == '' && steps.finish.outputs.saved == 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/wheelfarm-ci/cache
        key: ${{ steps.cache.outputs.cache-primary-key }}
