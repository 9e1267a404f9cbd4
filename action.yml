name: Fumehood
description: Runs a command in a session that the kernel confines and records, and keeps the record.

inputs:
  run:
    description: The command, for bash. It runs only inside the session.
    required: true
  options:
    description: More options for `fumehood run`, one on each line, such as --preset=claude.
    default: ""
  fail-on:
    description: Fails a command that passed if any of these holds. Empty for none.
    default: denied,incomplete,secrets
  working-directory:
    description: Where the command runs. Its repository is the workspace.
    default: .
  artifact:
    description: The name of the artifact that keeps the bundle. Empty to upload none.
    default: fumehood-record
  install:
    description: Whether to install Fumehood. With false, it must be on PATH.
    default: "true"

outputs:
  session:
    description: The session's id.
    value: ${{ steps.keep.outputs.session }}
  seal:
    description: The hash that vouches for the record.
    value: ${{ steps.keep.outputs.seal }}
  bundle:
    description: The path of the bundle.
    value: ${{ steps.keep.outputs.bundle }}

# No expression stands in a script: each input reaches it as a variable, and so as data.
runs:
  using: composite
  steps:
    - if: inputs.install == 'true'
      shell: bash
      run: sh "$GITHUB_ACTION_PATH/deploy/github/install.sh"

    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        FUMEHOOD_ACTION_RUN: ${{ inputs.run }}
        FUMEHOOD_ACTION_OPTIONS: ${{ inputs.options }}
        FUMEHOOD_ACTION_FAIL_ON: ${{ inputs.fail-on }}
      run: exec bash "$GITHUB_ACTION_PATH/deploy/github/run.sh"

    - id: keep
      if: always() && steps.run.outputs.token != ''
      shell: bash
      env:
        TOKEN: ${{ steps.run.outputs.token }}
        LABEL: ${{ steps.run.outputs.label }}
      run: bash "$GITHUB_ACTION_PATH/deploy/github/keep.sh"

    - if: always() && steps.keep.outputs.bundle != '' && inputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.keep.outputs.bundle }}
