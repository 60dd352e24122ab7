#!/bin/sh
# A pipeline's step: builds and pushes the image of a layered pool, and adds its MachineOSBuild to the manifests.
# Hand the directory to the hosts afterwards. Log in to the registries first, with `buildah login`.
# Usage: build.sh MANIFEST-DIRECTORY POOL
set -eu
manifests=$1 pool=$2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

mcagent render --from "$manifests" --pool "$pool" --format containerfile --output "$work/context"
image=$(cat "$work/context/push-spec")
buildah build --tag "$image" "$work/context"
buildah push --digestfile "$work/digest" "$image"

sed "s/@DIGEST/@$(cat "$work/digest")/" "$work/context/machineosbuild.yaml.in" >"$manifests/.build"
mv "$manifests/.build" "$manifests/machineosbuild-$pool.yaml"
